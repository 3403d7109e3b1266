name: avellaneda_stoikov
risk_aversion: null  # their gamma; null is the one that env.inventory_penalty amounts to
