"""The scenes, one a module, in the order they are played."""

from berth_cli.demo.scenes import booking, gangs, pods, scale_up, vm_growth, vm_size

SCENES = (pods.SCENE, vm_size.SCENE, vm_growth.SCENE, gangs.SCENE, booking.SCENE, scale_up.SCENE)
