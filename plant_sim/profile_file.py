"""Profiles as TOML files, built in or the user's own."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from plant_sim.errors import UprightError
from plant_sim.plausibility import absurdity
from plant_sim.profile import CartPole, Profile
from plant_sim.runtime.files import new_file, read_small

BUILT_IN = Path(__file__).parent / "profiles"
MAX_TOML_BYTES = 64 * 1024


def load_profile(plant: str | Path) -> Profile:
    """A built-in profile by name, or a profile file by path."""
    built_in = {path.stem: path for path in BUILT_IN.glob("*.toml")}
    path = built_in.get(str(plant), Path(plant))
    if not path.exists() or path.is_dir():
        names = ", ".join(sorted(built_in))
        raise UprightError(f"no profile {plant}; give a TOML file or one of {names}")
    table = {"kind": "cartpole"} | read_toml(path, "profile")
    profile: Profile = checked(table, Profile, f"profile {path}")
    if isinstance(profile, CartPole) and (cause := absurdity(profile)):
        raise UprightError(f"profile {path}: {cause}")
    return profile


def save_profile(profile: Profile, path: Path, overwrite: bool = False) -> None:
    with new_file(path, overwrite) as scratch:
        scratch.write_bytes(profile_toml(profile))


def profile_toml(profile: Profile) -> bytes:
    """Without the keys that are for other motors and sensors."""
    table = msgspec.to_builtins(profile)
    if isinstance(profile, CartPole):
        for key in profile.motor.foreign_keys:
            table["motor"].pop(key, None)
        if not profile.limits.acceleration_m_s2:
            del table["limits"]["acceleration_m_s2"]
        if profile.sensors.pole_sensor != "potentiometer":
            del table["sensors"]["dead_arc_deg"], table["sensors"]["dead_arc_at_deg"]
    return msgspec.toml.encode(table)


def cart_pole(profile: Profile, purpose: str) -> CartPole:
    """`profile`, for a job that makes no sense on another kind of plant."""
    if not isinstance(profile, CartPole):
        raise UprightError(f"{purpose} needs a cart-pole, and plant {profile.name} is not one")
    return profile


def read_toml(path: Path, what: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_small(path, what, MAX_TOML_BYTES).decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UprightError(f"{what} {path} is not valid UTF-8 TOML: {error}") from None


def checked(table: dict[str, Any], kind: Any, source: str) -> Any:
    """`table` as the struct `kind`, or an error that names the key at fault."""
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem = str(error).replace("$.", "")
        raise UprightError(f"{source}: {problem}{_hint(problem, kind)}") from None


def _hint(problem: str, kind: Any) -> str:
    """The key that a misspelt or misplaced one was probably meant to be."""
    found = re.search(r"unknown field `(.{1,80}?)`(?: - at `(\w+)`)?$", problem)
    if not found:
        return ""
    paths = _key_paths(msgspec.inspect.type_info(kind))
    beside = [path[-1] for path in paths if ".".join(path[:-1]) == (found[2] or "")]
    elsewhere = [path[0] for path in paths if path[1:] == (found[1],)]
    if elsewhere:
        return f"; move it under [{elsewhere[0]}]"
    close = difflib.get_close_matches(found[1].lower(), beside, 1)
    return f"; did you mean `{close[0]}`?" if close else ""


def _key_paths(info: msgspec.inspect.Type) -> list[tuple[str, ...]]:
    if isinstance(info, msgspec.inspect.UnionType):
        return [path for member in info.types for path in _key_paths(member)]
    fields = info.fields if isinstance(info, msgspec.inspect.StructType) else ()
    return [(field.name, *rest) for field in fields for rest in [(), *_key_paths(field.type)]]
