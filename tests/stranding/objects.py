from berth_cli.sandbox.objects import node, pod

GPU = "nvidia.com/gpu"


def gpu_node(name, gpus=8, cpu=64, memory="256Gi", **options):
    return node(name, cpu, memory, resources={GPU: gpus}, **options)


def gpu_pod(name, gpus=1, cpu=4, memory="8Gi", **options):
    return pod(name, cpu, memory, resources={GPU: gpus}, **options)


def running(gpus=1, cpu=4, memory="8Gi", count=4, name="busy", **options):
    """A node that such pods fill, so that the cluster has their size to learn."""
    pods = [gpu_pod(f"{name}-{n}", gpus, cpu, memory, node=name, **options) for n in range(count)]
    return [gpu_node(name, gpus * count, cpu * count, "4Ti"), *pods]
