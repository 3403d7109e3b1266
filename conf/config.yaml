defaults:
  - _self_
  - agent: null  # null is the one that suits the problem
  - simulator: gbm
  - env: american
  - device: cpu
  - case: null
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
effort: 1.0     # multiplies the default budgets of training and evaluation
label: null     # what tables call the run, in place of its agent's name
run: null       # a run folder, whose policy is evaluated without training
trained_on: null  # a simulator to learn in, where that is not the one to be valued in
plugins: []     # modules that register a user's own payoff, simulator, env or agent
greeks: false
plots: null     # true, false, pdf or svg; null draws them, but not in a sweep or with --json
tensorboard: false  # logs in the run folder; it needs the extra of that name
report: false   # report.html for a single run; a comparison always has one
checkpoint: 30  # seconds of training between two checkpoints, for resume=FOLDER

eval:
  stderr: null   # draw paths until the standard error is this small; null suits it to the problem
  paths: null    # or draw exactly this many
  max_gap: null  # exit 1 if the value is further than this from its benchmark
  upper: true    # american: the dual upper bound
  control: null  # american: the value's control variate, learned or european
  draws: null    # american: successors of each state, for the upper bound

now:               # a state at which to ask the policy what to do
  spot: null       # null is the simulator's
  time_left: null  # in years; null is the whole maturity
  vol: null        # under stochastic volatility; null is the simulator's
  shares: null     # hedging: those held; null is none
  options: null    # hedging: those sold, each on one share; null is one
  memory: {}       # of a term sheet; now.hit=1 is short for now.memory.hit=1

contract: null  # a term sheet: a YAML file, or a name that `qrl list` shows
terms: {}       # overrides of its terms, as in terms.barrier=0.6
preview: false  # show its dates and its cash flows on two paths, and train nothing

book: null       # a CSV or xlsx file with a contract in each row
dividends: null  # a file of its underlyings' cash dividends
as_of: null      # today's date, where a book, a term sheet, a curve or env.dates has dates
tolerance: null  # of a check_price; null is 0.0005 of the row's strike

files:            # how to read a file whose own headings do not settle it
  columns: {}     # a field's heading or number, as in files.columns.vol=IVMean
  scale: {}       # what a field's numbers are multiplied by, as in files.scale.strike=0.001
  ignore: null    # a heading or a list of them, of columns to leave out
  first: null     # call or put: which are on the left, in a chain that has both in each row
  dates: null     # dmy or mdy
  decimal: null   # point or comma
  sheet: null     # of an xlsx file
  encoding: null  # of a CSV file; null is UTF-8

hydra:
  job:
    name: qrl
    chdir: false
  output_subdir: null
  run:
    dir: outputs/${qrl_folder:}
  sweep:
    dir: outputs/${qrl_folder:}
    subdir: ${hydra.job.num}
