import os
import pty
import re
import time
from contextlib import redirect_stdout

import dask
import pytest
from dask.callbacks import Callback
from distributed import Client

import dhmd_dask as dhmd
from dhmd_dask import _progress, engine


@pytest.mark.parametrize("choice", ["auto", False, None])
def test_a_log_gets_nothing_unasked(survey, capsys, choice):
    dhmd.Denoiser(max_components=0, progress=choice).fit(survey["flux"])
    assert capsys.readouterr() == ("", "")


def test_a_log_gets_plain_lines_with_or_without_a_client(survey, capsys):
    model = dhmd.Denoiser(max_components=0, progress=True)
    model.fit(survey["flux"])
    assert not Callback.active
    on_threads = capsys.readouterr().out
    with Client(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        model.fit(survey["flux"])
    for log in (on_threads, capsys.readouterr().out):
        assert re.fullmatch(r"([\w ,]+: (\d+)/\2 tasks, [\d.]+ s\n)+", log)


def test_a_log_hears_from_one_long_task(capsys, monkeypatch):
    monkeypatch.setattr(_progress, "_SECONDS_BETWEEN_LOG_LINES", 0.1)
    with _progress.reporting(True):
        engine.run(dask.delayed(time.sleep)(0.8), None, "slow", None)
    assert re.search(r"0/1 tasks.*\n.*1/1 tasks", capsys.readouterr().out)


def test_a_terminal_gets_a_bar_for_slow_work_only():
    screen, terminal = pty.openpty()
    with os.fdopen(terminal, "w") as stream, redirect_stdout(stream), _progress.reporting("auto"):
        for label, seconds in {"quick": 0, "slow": 1.2}.items():
            engine.run(dask.delayed(time.sleep)(seconds), None, label, None)
        stream.flush()
        shown = b""
        while not shown.endswith(b"\n"):
            shown += os.read(screen, 4096)
    os.close(screen)
    assert b"quick" not in shown
    assert re.search(rb"\rslow +\[#{24}\] 1/1 tasks", shown)


def test_unknown_choice_is_refused(survey):
    with pytest.raises(dhmd.InputError, match="progress is 'yes'"):
        dhmd.denoise(survey["flux"], progress="yes")
