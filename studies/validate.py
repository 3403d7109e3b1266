"""The accuracy tables: `make validate`. Every run has default settings unless it says otherwise."""

from studies import combinations, desk, exercise, hedging, limits, markets, models, term_sheets
from studies.harness import main

if __name__ == "__main__":
    main(
        [
            study
            for part in (
                exercise,
                term_sheets,
                models,
                hedging,
                markets,
                desk,
                combinations,
                limits,
            )
            for study in part.STUDIES
        ]
    )
