"""What to do about requests and VMs. Pure: no I/O and no clock."""
