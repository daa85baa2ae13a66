"""Two jobs of 16 GPUs on 24. Pod by pod, each would get 12 and wait for ever. As gangs they take turns."""

from collections.abc import Iterator

from berth_cli.demo.stage import Finding, Scene, Stage, condition_of, expect, name_of, node_of
from berth_cli.sandbox import objects
from berth_cli.sandbox.client import Manifest

GPU = "nvidia.com/gpu"
NODES, NODE_GPUS, SIZE = 3, 8, 16
JOBS = ("llama", "whisper")
SHARE = NODES * NODE_GPUS // len(JOBS)


def play(stage: Stage) -> Iterator[Finding]:
    stage.add_nodes(NODES, resources={GPU: NODE_GPUS})
    bound, refused = stage.submit(_member(stage, job, number) for number in range(SHARE) for job in JOBS)
    expect(not bound, "a job was started in part")
    yield Finding(
        "Deadlock avoided",
        f"two jobs of {SIZE} GPUs have made {len(refused)} pods, enough to fill all {NODES * NODE_GPUS} GPUs "
        f"and block each other. {len(bound)} are bound: {_told(refused[0])}",
    )

    first, second = JOBS
    stage.client.create_all(_member(stage, first, number) for number in range(SHARE, SIZE))
    running = _when_whole(stage, first)
    stage.client.create_all(_member(stage, second, number) for number in range(SHARE, SIZE))
    waiting = stage.until(
        f"{second} to be told what it lacks",
        lambda: next((pod for pod in _pods(stage, second) if GPU in _told(pod)), None),
    )
    expect(not any(map(node_of, _pods(stage, second))), f"{second} was started in part")
    yield Finding(
        "One gang runs, one waits", f"{first} has {len(running)} of {SIZE} pods bound; {_told(waiting)}"
    )

    for pod in running:
        stage.client.delete("Pod", name_of(pod), stage.namespace)
    yield Finding(
        "Then the other runs", f"{second} has {len(_when_whole(stage, second))} of {SIZE} pods bound"
    )


def _member(stage: Stage, job: str, number: int) -> Manifest:
    gang = {"berth/gang": job, "berth/gang-size": str(SIZE)}
    return objects.pod(f"{job}-{number}", resources={GPU: 1}, annotations=gang, **stage.here)


def _pods(stage: Stage, job: str) -> list[Manifest]:
    return [pod for pod in stage.pods() if name_of(pod).startswith(job)]


def _told(pod: Manifest) -> str:
    return str(condition_of(pod, "PodScheduled").get("message", ""))


def _when_whole(stage: Stage, job: str) -> list[Manifest]:
    def whole() -> list[Manifest] | None:
        bound = list(filter(node_of, _pods(stage, job)))
        return bound if len(bound) == SIZE else None

    return stage.until(f"all of {job} to be bound", whole)


SCENE = Scene("gangs", "Starting gangs", play)
