"""What trading and execution both require of market impact."""

from qrl.errors import BadInput


def refuse_free_profit(impacts: dict[str, float], decay: float) -> None:
    for key, impact in impacts.items():
        if impact < 0:
            raise BadInput(f"env.{key} must be 0 or more: below that, trading is free profit.")
    if not 0 <= decay <= 1:
        raise BadInput(
            f"env.impact_decay must be from 0 to 1, not {decay:g}: "
            "a push that grows makes a round trip free profit."
        )
