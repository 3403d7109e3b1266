name: history
file: null         # daily prices, as CSV or xlsx
column: null       # null is the adjusted close, or else the close; or one of several tickers
since: null        # leave out the rows before this date
spot: null         # null is the last price
vol: null          # today's; null is GARCH's
rate: 0.05
dividend: 0.0
drift: null        # the growth rate, for hedging; null is rate less dividend
days_a_year: null  # null counts the file's rows
allow_jumps: false  # accept a day's move that is as large as a split
zero_rates: null       # [[time, rate], ...] or a file of them, in place of rate
dividend_yields: null  # the same, in place of dividend
