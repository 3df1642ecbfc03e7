"""Learned baselines from other papers. Like any plug-in, they use only the public names of `poicore`."""
