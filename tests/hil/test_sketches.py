"""What `upright firmware` writes for each board, and what it refuses."""

import re
import shutil
import subprocess

import pytest

from hil.firmware import toolchain
from hil.firmware.pinouts import BOARDS, ROLES, pins_of
from hil.firmware.sketch import sketch_text
from plant_sim.errors import UprightError
from plant_sim.profile_file import load_profile, save_profile
from testbed.harness import ROOT, changed, require
from testbed.rigs import BENCH, need_firmware
from testbed.sketches import RIGS, STEPPER

STRICT = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-ffreestanding"


def on(board, profile=BENCH, **pins):
    return changed(profile, firmware={"board": board, **pins})


@pytest.mark.parametrize("cpu", ["cortex-m0plus", "cortex-m4", "cortex-m7"])
def test_the_core_is_plain_c99_that_compiles_for_a_cortex_m(tmp_path, cpu):
    require(shutil.which("arm-none-eabi-gcc"), "gcc-arm-none-eabi")
    sources = list(toolchain.LIBRARY.glob("src/*.c"))
    words = ["arm-none-eabi-gcc", f"-mcpu={cpu}", "-mthumb", "-Os", *STRICT, "-c", *sources]
    subprocess.run(words, cwd=tmp_path, check=True)
    assert len(list(tmp_path.glob("*.o"))) == len(sources) > 0


@pytest.mark.parametrize("board", BOARDS)
def test_each_boards_usual_pins_are_fit_for_their_jobs_and_are_in_the_manual(board):
    manual = (ROOT / "docs/firmware.md").read_text()
    for name, profile in RIGS.items():
        if (board, "potentiometer" in name) == ("esp32", True):
            continue
        pins = pins_of(on(board, profile))
        assert pins_of(on(board, profile, **pins)) == pins
        for role, pin in pins.items():
            [row] = re.findall(rf"^\|[^|]*`{role}`.*", manual, re.M)
            assert pin in re.findall(r"\w+", row.split("|")[2 + list(BOARDS).index(board)])


@pytest.mark.parametrize("board", BOARDS)
def test_no_two_kinds_of_driver_share_a_pin_that_gives_power(board):
    usual = dict(zip(ROLES, BOARDS[board].usual.split(), strict=True))
    outputs = [usual[role] for role in ("pwm", "dir", "in1", "in2", "step", "enable")]
    assert all(list(usual.values()).count(pin) == 1 for pin in outputs)


def test_the_sketch_and_the_wiring_are_for_exactly_that_rig(cli, tmp_path):
    rig = changed(RIGS["firmware stepper as5600"], motor={"driver": "a4988"})
    save_profile(rig := on("esp32", rig, step=25, sda="gpio26"), tmp_path / "rig.toml")
    assert load_profile(tmp_path / "rig.toml") == rig
    made = cli.json("firmware", tmp_path / "mine", "--plant", tmp_path / "rig.toml")
    wiring, text = made["wiring"], (tmp_path / "mine/mine.ino").read_text()
    pins = dict(re.findall(r"(\w+)_AT = (\d+);", text))
    assert {f"GPIO{pin}" for pin in pins.values()} | {"3V3"} == set(wiring) and len(pins) == 7
    assert (pins["STEP"], pins["SDA"]) == ("25", "26") and made["hex"] is None
    assert wiring["GPIO25"].startswith("STEP") and "to 3V3" in wiring[f"GPIO{pins['ENABLE']}"]
    assert "DRIVER = STEP_DIR;" in text and "#ifndef CONFIG_IDF_TARGET_ESP32" in text
    assert "espressif32" in (tmp_path / "mine/platformio.ini").read_text()


@pytest.mark.parametrize(
    "profile, cause",
    [
        (on("esp32", pwm=12), "in use at boot"),
        (on("esp32", pwm=34), "firmware.pwm cannot be"),
        (on("esp32", pwm="18; evil()"), "firmware.pwm cannot be"),
        (on("esp32", RIGS["firmware potentiometer"]), "use an AS5600"),
        (changed(RIGS["firmware potentiometer"], sensors={"pole_counts_per_turn": 4096}), "1024"),
        (on("esp32", step=16), "no use for"),
        (on("pico", estop=8), "share pin GP8"),
        (on("pico", RIGS["firmware potentiometer"], in2=26, wiper=27), "share one channel"),
        (on("stm32", cart_a="PA0", pole_a="PB0"), "share one channel"),
        (on("uno", pwm=10), "choose from 9$"),
        (on("uno", STEPPER, pole_a=8), "choose from 2, 3"),
    ],
)
def test_a_pin_that_cannot_work_is_refused(profile, cause):
    with pytest.raises(UprightError, match=cause):
        sketch_text(profile)


def test_the_library_is_whole_and_its_examples_compile_without_warnings(cli, tmp_path):
    need_firmware()
    library = tmp_path / "Upright"
    assert cli.json("firmware", library, "--library") == {"library": str(library)}
    lines = (library / "library.properties").read_text().splitlines()
    properties = dict(line.split("=", 1) for line in lines)
    assert f'version = "{properties["version"]}"' in (ROOT / "pyproject.toml").read_text()
    for example in "Uno", "Portable":
        sketch = library / f"examples/{example}/{example}.ino"
        strict = "-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{library / 'src'}"
        subprocess.run([*toolchain.AVR_GCC, *strict, "-x", "c++", sketch], check=True)
