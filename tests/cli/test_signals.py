import signal
import sys
import time

import pytest

from dhmd_dask.cli._signals import Stopped, stopping_on_signals


def in_a_destructor(number):
    class Doomed:
        def __del__(self):
            signal.raise_signal(number)

    Doomed()


def under_a_catch_all(number):
    try:
        signal.raise_signal(number)
    except BaseException:
        return


def work_after(send, number):
    with stopping_on_signals():
        send(number)
        time.sleep(10)


@pytest.mark.parametrize("send", [signal.raise_signal, in_a_destructor, under_a_catch_all])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_the_work_wherever_it_lands(send, number, capsys):
    before = signal.signal(number, signal.default_int_handler), sys.unraisablehook
    with pytest.raises(Stopped) as stop:
        work_after(send, number)
    assert stop.value.status == 128 + number
    del stop
    time.sleep(0.1)  # A signal that was delivered is not sent again.
    assert signal.signal(number, before[0]) is signal.default_int_handler
    assert sys.unraisablehook is before[1]
    assert capsys.readouterr().err == ""
