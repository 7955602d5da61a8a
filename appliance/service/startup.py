"""What the service starts from: its model, its checkpoint, and the record of its settings."""

import hashlib
import io
import random
import secrets
from pathlib import Path
from typing import Any

from pydantic import BaseModel, SecretStr
from pydantic_core import to_json
from sqlalchemy import Connection

from exfilwatch.appliance.service import checkpoint
from exfilwatch.appliance.service.state import TrafficState
from exfilwatch.appliance.service.status.health import Health
from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store import audit, events, keyvalue, models, status
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.policy import Policy
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.errors import InputError
from exfilwatch.trainer.loop.events import LoopEvent
from exfilwatch.trainer.loop.ports import Version

_SETTINGS = "settings"
_HIDDEN = "hidden "
_WARMING_QUERIES = 30


def whole_model(connection: Connection, health: Health, first: Model | None) -> Model:
    """The current version; if that is damaged, its nearest whole ancestor, or else the shipped model."""
    versions = models.versions(connection)
    number = models.current(connection).number if versions else None
    damage = ""
    latest = status.read(connection)
    now = (latest.traffic_time if latest else None) or 0
    while number:
        try:
            model = models.load(connection, number)
            break
        except InputError as error:
            damage = damage or str(error)
            number = versions[number - 1].parent
    else:
        model = first or Model.load()
        number = len(versions) + 1
        why = "the shipped model, in place of a damaged one" if damage else "the first model"
        models.add(connection, Version(number, None, now, why), model)
    if damage:
        message = f"{damage}; version {number} is used in its place"
        models.set_current(connection, number)
        events.add(connection, LoopEvent.MODEL_DAMAGED, now, message)
        audit.add(connection, audit.SERVICE, LoopEvent.MODEL_DAMAGED, message)
        health.warn("model", message)
    return model


def restored_traffic(
    folder: Path, fetched: bytes | None, model: Model, policy: Policy, health: Health
) -> TrafficState:
    """From the checkpoint that was fetched, or else from the folder's."""
    path = folder / checkpoint.FILE_NAME
    try:
        if fetched:
            return TrafficState.read(io.BytesIO(fetched), model, policy)
        if path.exists():
            return TrafficState.restore(folder, model, policy)
    except checkpoint.DAMAGE as error:
        health.warn(
            "checkpoint",
            f"{path}: can't be used ({error}); channels start with no history, and nothing stored is lost",
        )
    # A secret seed, so that nobody can make up names that collide in the tables.
    return TrafficState(Pipeline(model, policy, secrets.randbits(31)))


def warm_up(model: Model) -> None:
    """Compile or load the kernels now, while no query is waiting for them."""
    rng = random.Random(0)
    tunnel = [Query(at, "::1", f"{rng.randbytes(30).hex()}.example.com") for at in range(_WARMING_QUERIES)]
    traffic = TrafficState(Pipeline(model))
    traffic.score(Batch.from_queries(tunnel))
    for case in traffic.pipeline.cases.all():
        traffic.survey.targets(case, traffic.pipeline)


def audit_settings(connection: Connection, settings: Settings) -> None:
    """A setting that has no record, as at the first start or in a new release, had its default."""
    now = _flat(settings)
    before = _flat(Settings.model_construct()) | (keyvalue.get(connection, _SETTINGS) or {})
    for name in sorted(now.keys() | before.keys()):
        old = before.get(name, "null")
        new = now.get(name, "null")
        if old != new:
            is_hidden = old.startswith(_HIDDEN) or new.startswith(_HIDDEN)
            detail = name if is_hidden else f"{name}: from {old} to {new}"
            audit.add(connection, audit.SERVICE, "setting changed", detail)
    keyvalue.put(connection, _SETTINGS, now)


def _flat(value: Any, name: str = "") -> dict[str, str]:
    """Each setting as JSON, by its dotted name. Of one that may hold a secret, only a digest."""
    if isinstance(value, BaseModel):
        parts = (_flat(item, f"{name}.{key}".lstrip(".")) for key, item in value)
        return {key: text for part in parts for key, text in part.items()}
    if isinstance(value, dict) and all(isinstance(item, BaseModel) for item in value.values()):
        parts = (_flat(item, f"{name}.{key}") for key, item in value.items())
        return {key: text for part in parts for key, text in part.items()}
    if isinstance(value, list) and value and isinstance(value[0], BaseModel):
        return {
            key: text for at, item in enumerate(value) for key, text in _flat(item, f"{name}.{at}").items()
        }
    text = to_json(value, fallback=str).decode().removesuffix(".0")  # a default of 600 is read as 600.0
    if isinstance(value, SecretStr) or (isinstance(value, dict) and value) or "://" in text:
        secret = value.get_secret_value() if isinstance(value, SecretStr) else repr(value)
        text = _HIDDEN + hashlib.sha256(secret.encode()).hexdigest()[:4]  # too short to confirm a guess
    return {name: text}
