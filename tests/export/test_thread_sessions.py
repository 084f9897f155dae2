import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser

from tensorvision.graphs.onnx_runtime import ThreadSessions, onnxruntime

NEGATION = '<ir_version: 8, opset_import: ["": 17]> net (float[1] x) => (float[1] y) { y = Neg(x) }'


def test_threads_that_run_at_once_get_sessions_of_their_own_and_later_ones_take_them_over(
    tmp_path, monkeypatch
):
    onnx.save(onnx.parser.parse_model(NEGATION), path := tmp_path / "net.onnx")
    sessions, used, run = ThreadSessions(path), set(), onnxruntime.InferenceSession.run
    path.unlink()
    all_running = threading.Barrier(3, timeout=60)

    def run_together(session, *arguments):
        used.add(session)
        all_running.wait()
        return run(session, *arguments)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", run_together)
    for _ in range(4):
        with ThreadPoolExecutor(3) as pool:
            results = pool.map(lambda x: sessions.run(["y"], {"x": np.float32([x])})[0].item(), [1, 2, 3])
            assert list(results) == [-1, -2, -3]
    assert len(used) == 3
