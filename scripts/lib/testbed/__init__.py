"""A cluster on one host, for scripts/cluster, the tests and the benchmarks. Needs root.

The network namespace of the calling thread is the *hub*. It must be a private one, since it gets
routes and rules. Each *machine* is another namespace with a wire to the hub. None has a way out.
"""
