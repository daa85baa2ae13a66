"""Two plugins for Berth: a rule and a score. Each reads a label or an annotation of its own."""

from collections.abc import Iterable

from berth.plugin import Arguments, Mask, Pod, Rejection, Rule, Score, Scores, Snapshot, normalized

DRIVER = "example.com/driver"
LEAST_DRIVER = "example.com/least-driver"
PRICE = "example.com/cents-an-hour"


class DriverVersion(Rule):
    """A pod annotated `example.com/least-driver: "550"` needs a node labelled with that driver or later."""

    annotations = (LEAST_DRIVER,)

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if (wanted := pod.shape.annotations.get(LEAST_DRIVER)) is None:
            return
        if (least := _number(wanted)) is None:
            yield Rejection(f"node(s) cannot meet {LEAST_DRIVER}, which is not a number", candidates)
            return
        # The test runs once for each distinct value of the label, however many nodes there are.
        too_old = snapshot.nodes.label(DRIVER).where(lambda version: (_number(version) or 0) < least)
        yield Rejection("node(s) had too old a driver", too_old)


class CheapNodes(Score):
    """Prefers nodes by their annotation `example.com/cents-an-hour`."""

    annotations = (PRICE,)
    weight = 2

    class Args(Arguments):
        assumed_price: int = 100
        """For a node that has no price."""

    def points(self, snapshot: Snapshot, pod: Pod, feasible: Mask) -> Scores | None:
        prices = snapshot.nodes.annotation(PRICE).measure(self._price)
        shares = normalized(prices, feasible)
        return None if shares is None else 100 - shares

    def shifts(self, snapshot: Snapshot, pod: Pod) -> bool:
        return False  # placing a pod changes no price

    def _price(self, text: str | None) -> int:
        return self.args.assumed_price if (price := _number(text)) is None else price


def _number(text: str | None) -> int | None:
    """Labels and annotations are users' text, so they may hold anything."""
    return int(text) if text and text.isdecimal() and len(text) < 10 else None
