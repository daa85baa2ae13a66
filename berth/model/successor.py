"""The shape of a pod that is to take another's place."""

from berth.model.shape import Shape


def of_a_successor(shape: Shape, *, same_volumes: bool) -> Shape:
    """Without the claims that were made for one pod, and go with it."""
    mounts = shape.mounts.model_copy(
        update={"claims": tuple(each for each in shape.mounts.claims if same_volumes and not each.ephemeral)}
    )
    claims = [
        each.model_copy(update={"owner": "", "claim": ""}) if each.template else each for each in shape.claims
    ]
    return shape.changed(
        mounts=mounts.model_dump(mode="json", exclude_defaults=True),
        claims=[each.model_dump(mode="json", exclude_defaults=True) for each in claims],
    )
