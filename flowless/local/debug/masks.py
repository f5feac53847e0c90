"""Masks a recorded run for people to read. What is a credential anywhere in it is masked everywhere in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from flowless.compiler.env_config import redactor_of
from flowless.language.problems import UserError
from flowless.local.debug.records import RunRecord, Snapshot
from flowless.local.json_copy import MAX_OUTPUT_DEPTH
from flowless.runtime.credentials import MASK, conceal, is_credential, mask_parameters
from flowless.runtime.env import redact_within
from flowless.runtime.masking import is_secret, masker
from flowless.runtime.values import from_json, to_json

if TYPE_CHECKING:
    from flowless.compiler.service import Function

Json = dict[str, Any]


def parsed(text: str) -> Any:
    try:
        return from_json(text, MAX_OUTPUT_DEPTH)
    except ValueError:
        return "(nested too deeply to show)"


class Mask:
    def __init__(self, function: Function, records: Iterable[RunRecord], more: Any = None) -> None:
        """`more` is further data of the runs, in which to look for credentials."""
        self._env = redactor_of(function.service.files.env)
        guarded = function.needs.guarded
        self._private = {name for name, kind in guarded.items() if kind == "secret"}
        secrets = set(_credentials(more))
        for record in records:
            self._private |= record.private
            secrets.update(each for values in record.private_query.values() for each in values)
            secrets.update(each for text in set(record.texts) for each in _credentials(parsed(text)))
            held = {pair for snapshot in record.snapshots() for pair in snapshot.vars.items()}
            for name, text in held:
                if name not in self._private and not is_credential(name):
                    continue
                value = parsed(text)
                if name in self._private and isinstance(value, dict):
                    # Such as cookies, of which not every one is a secret.
                    secrets.update(
                        it for key, it in value.items() if isinstance(it, str) and is_secret(key, it)
                    )
                secrets.update(_credentials(value, "secret"))
        self._known = masker(secrets)

    def text(self, text: str) -> str:
        return mask_parameters(self._known(self._env(text)))

    def value(self, value: Any) -> Any:
        return redact_within(conceal(value), self.text)

    def json(self, text: str) -> Any:
        return self.value(parsed(text))

    def vars(self, texts: dict[str, str]) -> Json:
        """Without flowless's own."""
        vars = {name: parsed(text) for name, text in texts.items() if not name.startswith("__")}
        hidden = {name: MASK for name in self._private if isinstance(vars.get(name), str) and vars[name]}
        shown: Json = self.value(vars | hidden)
        return shown

    def message(self, snapshot: Snapshot) -> Json:
        return {"body": self.json(snapshot.body), "raw": snapshot.raw, "vars": self.vars(snapshot.vars)}


def _credentials(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _credentials(member, key)
    elif isinstance(value, list):
        for member in value:
            yield from _credentials(member, name)
    elif isinstance(value, str):
        if is_credential(name) and is_secret(name, value):
            yield value
        elif value.startswith(("{", "[")):
            # Raw content and queued messages are JSON inside JSON.
            with suppress(ValueError):
                yield from _credentials(from_json(value))


def unmasked(edited: Any, shown: Any, original: Any) -> Any:
    """What a user made of a masked value, with the original wherever they left it as it was shown."""
    if isinstance(edited, dict) and isinstance(shown, dict) and isinstance(original, dict):
        known = shown.keys() & original.keys()
        return {
            key: unmasked(it, shown[key], original[key]) if key in known else it for key, it in edited.items()
        }
    if isinstance(edited, list) and isinstance(shown, list) and isinstance(original, list):
        if shown == original:
            return edited
        return [_element(it, index, len(edited), shown, original) for index, it in enumerate(edited)]
    return original if isinstance(edited, str) and edited == shown else edited


def _element(edited: Any, index: int, count: int, shown: list[Any], original: list[Any]) -> Any:
    """It may have moved, and must not get another's secrets."""
    if count != len(shown) and shown.count(edited) != 1:
        if MASK in to_json(edited):
            raise UserError(f"a list has changed its length, so write out the values behind its {MASK}")
        return edited
    if shown[index : index + 1] != [edited] and edited in shown:
        index = shown.index(edited)
    return unmasked(edited, shown[index], original[index])
