"""The Ray engine. Its modules import Ray, so they are loaded only when a cluster is asked for."""
