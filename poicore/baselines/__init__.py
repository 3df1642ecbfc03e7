"""The models that reviewers expect. Like any plug-in, they use only the public names of `poicore`."""
