"""When the cache is cold, a second process compiles the kernels that learn, while this one compiles
those that read. Numba's compiler is Python under one lock, so a thread would not help. Without
it, the first run takes 40% longer."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

from leanline.jit import compiler
from leanline.learn import tally
from leanline.learn.averaging import with_mean
from leanline.learn.forgetting import with_forgetting
from leanline.learn.loop import learning_loop, scoring_loop
from leanline.learn.losses import loss_named
from leanline.learn.methods import method_named
from leanline.learn.sweeps import weight_reader
from leanline.parallel import worker_count
from leanline.settings import Settings
from leanline.vocabulary import index


@contextlib.contextmanager
def compiling_ahead(settings: Settings) -> Iterator[None]:
    def start() -> None:
        command = [sys.executable, "-Pm", __name__, settings.method, settings.loss or "logistic"]
        command += ["self-tuning"] if settings.learning_rate is None else []
        nowhere = subprocess.DEVNULL
        with contextlib.suppress(OSError):  # then this process compiles everything
            helper = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
            stack.enter_context(helper)
            stack.callback(helper.kill)

    with contextlib.ExitStack() as stack:
        if worker_count() > 1:
            compiler.ON_FIRST_COMPILATION.append(start)
            stack.callback(compiler.ON_FIRST_COMPILATION.remove, start)
        yield


def _compile(method_name: str, loss_name: str, self_tuning: str = "") -> None:
    method, loss = method_named(method_name), loss_named(loss_name)
    scoring = scoring_loop(method.weight, len(method.fields), loss, method.name)
    learning = scoring, learning_loop(method, loss), weight_reader(method)
    others = index.build, index.look_up, index.admit, tally.tally, tally.merge_neighbours
    compiler.compile_now(*learning, *others)
    forgetting = with_forgetting(method)
    for each in (with_mean(forgetting), forgetting, with_mean(method)) if self_tuning else ():
        compiler.compile_now(learning_loop(each, loss), weight_reader(each))


if __name__ == "__main__":
    _compile(*sys.argv[1:])
