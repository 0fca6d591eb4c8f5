"""`cotenant plan`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from cotenant.api import keys
from cotenant.api.errors import quoted
from cotenant.cli.check import load_config, mistakes_as_json, print_mistakes
from cotenant.cli.files import Files
from cotenant.cli.flags import options
from cotenant.cli.output import EXIT_PROBLEM, Format, Output, fail, print_json

if TYPE_CHECKING:
    from cotenant.api.parsing.manifests import Manifest

app = typer.Typer()


@app.command()
def plan(
    files: Files,
    replace: Annotated[
        bool, typer.Option("--replace", help="Plan as if every key that the file lacks were removed.")
    ] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            help="The namespace that Cotenant runs in.",
            show_default=f"the file's, or {keys.DEFAULT_NAMESPACE}",
            callback=options.checked_namespace,
        ),
    ] = None,
    output: Output = Format.TEXT,
    verbose: options.Verbose = False,
) -> None:
    """Show what a new config would do to the cluster. It changes nothing."""
    config = load_config(files)
    if config.errors:
        if output is Format.JSON:
            print_json(mistakes_as_json(config))
        else:
            print_mistakes(config)
        fail("the config has errors, so there is no plan")
    home = _namespace(config.manifest, namespace)

    from cotenant.cli.plan_text import print_plan
    from cotenant.cli.reader_call import as_json, read_cluster
    from cotenant.inspection.plan.forecast import Removal, forecast

    removal = Removal.ALL if replace else Removal.AS_KUBECTL_APPLY if config.manifest else Removal.NONE
    try:
        result = read_cluster(kubeconfig, context, home, partial(forecast, data=config.data, removal=removal))
        if output is Format.JSON:
            print_json(as_json(result) | mistakes_as_json(config))
        else:
            print_plan(result, verbose=verbose)
    finally:
        if output is Format.TEXT:
            print_mistakes(
                config, wrapped=True
            )  # Last, so that a long plan does not push them off the screen.
    raise typer.Exit(EXIT_PROBLEM if result.left_out else 0)


def _namespace(manifest: "Manifest | None", given: str | None) -> str:
    if manifest and manifest.name != keys.CONFIG_MAP:
        fail(f"{manifest}: applying it would change nothing; name it {keys.CONFIG_MAP}")
    written = manifest and manifest.object["metadata"].get("namespace")
    if written and not options.NAMESPACE.fullmatch(written):
        fail(f"{manifest}: metadata.namespace: {quoted(written)} is not a namespace's name; mend it")
    if written and given and written != given:
        fail(f"{manifest}: its namespace is {quoted(written)}, and -n says {quoted(given)}; make them agree")
    return written or given or keys.DEFAULT_NAMESPACE
