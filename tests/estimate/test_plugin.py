import json
import os
import re
import subprocess
import sys
from pathlib import Path

from outlay.cli.parser import parser_for

ROOT = Path(__file__).parents[2]
PLUGIN = ROOT / "plugin"


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def shim(*args, path):
    command = [sys.executable, "-S", PLUGIN / "aria/estimator.py", *args]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": str(path)})


def test_the_marketplace_points_at_the_plugin():
    (entry,) = read(ROOT / ".claude-plugin/marketplace.json")["plugins"]

    assert read(ROOT / entry["source"] / ".claude-plugin/plugin.json")["name"] == entry["name"]


def test_every_command_that_the_plugin_names_is_one_that_outlay_takes():
    skill = "".join(path.read_text(encoding="utf-8") for path in PLUGIN.glob("skills/*/SKILL.md"))
    commands = re.findall(r"`(outlay [^`]+)`", re.sub("LEVEL|COUNT", "2", skill))
    commands.append(read(PLUGIN / "hooks/hooks.json")["hooks"]["SessionEnd"][0]["hooks"][0]["command"])
    commands.append(read(PLUGIN / "statusline.json")["statusLine"]["command"])

    for _, name, *flags in map(str.split, commands):
        assert parser_for(name).parse_args(flags).run
    assert {command.split()[1] for command in commands} >= {"why", "changes", "limits", "forecast", "usage"}


def test_the_shim_stands_in_for_the_original_script(shop):
    shop.reply(100)
    installed = Path(sys.executable).parent

    done = shim("--project-root", shop.root, "capture", "--spec-slug", "cart", path=installed)

    assert json.loads(done.stdout)["work_metric"] == 100
    assert shim("capture", path=installed).returncode == 2


def test_without_outlay_the_shim_warns_and_does_not_block_a_capture(home):
    done = shim("--project-root", ".", "capture", "--spec-slug", "cart", path=home)

    assert (done.returncode, done.stdout) == (0, '{"skipped": true}\n')
    assert done.stderr.startswith("[estimator] WARN:")


def test_a_terminal_gets_text_and_plain_warnings_except_through_the_shim(shop):
    shop.reply(9, "older")
    shop.reply(100)

    def at_a_terminal(*program):
        screen, terminal = os.openpty()
        path = {"PATH": str(Path(sys.executable).parent)}
        subprocess.run(
            [sys.executable, *program], stdout=terminal, stderr=terminal, cwd=shop.root, env=os.environ | path
        )
        os.close(terminal)
        with open(screen, "rb", buffering=0) as file:
            return file.read(1 << 16).decode()

    shown = at_a_terminal("-m", "outlay", "capture", "--spec-slug", "cart")
    assert shown.startswith("warning: this first capture leaves out 1 older session")
    assert "Captured cart" in shown
    assert json.loads(at_a_terminal(PLUGIN / "aria/estimator.py", "history"))[0]["work_metric"] == 100
