"""`cotenant doctor`."""

from functools import partial

import typer

from cotenant.api.keys import DEFAULT_NAMESPACE
from cotenant.cli.flags import options
from cotenant.cli.output import EXIT_PROBLEM, Format, Output, print_json

app = typer.Typer()


@app.command()
def doctor(
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = DEFAULT_NAMESPACE,
    output: Output = Format.TEXT,
    verbose: options.Verbose = False,
) -> None:
    """Find what is wrong with an installation, and say how to mend it."""
    from cotenant.cli.doctor_text import print_diagnosis
    from cotenant.cli.reader_call import as_json, read_cluster
    from cotenant.inspection.doctor.examine import examine

    # A command that is pasted must reach the cluster that was examined.
    given = {"kubeconfig": kubeconfig and kubeconfig.absolute(), "context": context}
    kubectl = ["kubectl", *(f"--{flag}={value}" for flag, value in given.items() if value)]
    diagnosis = read_cluster(kubeconfig, context, namespace, partial(examine, kubectl=kubectl))
    if output is Format.JSON:
        print_json(as_json(diagnosis))
    else:
        print_diagnosis(diagnosis, verbose=verbose)
    raise typer.Exit(0 if diagnosis.healthy else EXIT_PROBLEM)
