"""Hard conditions to run a command under."""

ASCII_LOCALE = {"LANG": "C", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def capped(limit, most):
    """A `preexec_fn` that sets a POSIX limit, such as `RLIMIT_FSIZE`, so that the process cannot raise it."""
    import resource

    return lambda: resource.setrlimit(getattr(resource, limit), (most, most))
