import io

from django.core.management import call_command


def run(*words):
    """A command's standard output and standard error, in process."""
    out, err = io.StringIO(), io.StringIO()
    call_command(*map(str, words), stdout=out, stderr=err)
    return out.getvalue() + err.getvalue()
