"""Object stores and other remote file systems: fsspec, and what each service needs besides."""
