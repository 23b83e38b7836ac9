"""When the cache is cold, a second process compiles the kernels that learn, while this one compiles
those that read. Numba's compiler is Python under one lock, so a thread would not help."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

from leanline.jit import compiler
from leanline.learn import metrics, team
from leanline.learn.loop import learning_loop
from leanline.learn.losses import loss_named
from leanline.learn.methods import method_named
from leanline.learn.weights import weight_reader
from leanline.parallel import worker_count
from leanline.settings import Settings
from leanline.vocabulary import index


@contextlib.contextmanager
def compiling_ahead(settings: Settings) -> Iterator[None]:
    def start() -> None:
        command = [sys.executable, "-Pm", __name__, settings.method, settings.loss or "logistic"]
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


def _compile(method: str, loss: str) -> None:
    rule = method_named(method)
    learning = learning_loop(rule, loss_named(loss)), weight_reader(rule)
    others = metrics.tally, metrics.merge_neighbours, team.referee
    compiler.compile_now(index.build, index.look_up, index.admit, *learning, *others)


if __name__ == "__main__":
    _compile(*sys.argv[1:])
