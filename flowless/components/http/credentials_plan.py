"""Decides which of a request's variables are credentials, and refuses a flow that would lose one."""

from __future__ import annotations

from flowless.plugin.http import is_credential
from flowless.plugin.planning import Site, credentials


def plan_credentials(site: Site) -> None:
    settings, endpoint = site.settings, site.needs.routes.endpoint
    if endpoint is None:
        return
    marks = {name.lower(): False for name in settings.not_credentials}
    for index, name in enumerate(settings.credentials):
        if not marks.setdefault(name.lower(), True):
            site.problem(f'"{name}" is also under notCredentials', "credentials", index)
    tokens = {
        name for block in credentials.blocks_of(site.function) for name in block.settings.naming("token")
    }
    names = [*settings.headers, *endpoint.path.names]
    private = {name for name in names if marks.get(name.lower(), name in tokens or is_credential(name))}
    private |= {settings.cookies_var} - {""}
    if marks.get((header := settings.correlation_id_header).lower(), is_credential(header)):
        text = f'"{header}" is a credential, and a correlation id is logged and sent on'
        site.problem(text, "correlationIdHeader")
    site.needs.routes.credentials = credentials.Credentials(frozenset(private), marks)
    site.provide(private=sorted(private))
    if settings.durable:
        _check_durable(site, private)
    else:
        why = "the message can be stored before it comes here, without its credentials"
        why += f"; use it before that, or {credentials.COPY}"
        blocks = dict.fromkeys(credentials.after_stored_waits(site.function))
        credentials.check_reads(site.function, blocks, why, site.problems, [settings.cookies_var])


def _check_durable(site: Site, private: set[str]) -> None:
    why = "a durable flow runs from a queue, where no credential goes"
    why += "; check it in a flow that ends with queue-dispatch, or list it under notCredentials"
    listed = [(name, ("headers", index)) for index, name in enumerate(site.settings.headers)]
    for name, keys in [*listed, (site.settings.cookies_var, ("cookiesVar",))]:
        if name in private:
            site.problem(f'"{name}" is a credential, and {why}', *keys)
    credentials.check_reads(site.function, credentials.blocks_of(site.function), why, site.problems, None)
