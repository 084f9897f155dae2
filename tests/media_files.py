"""Videos and streams for tests. They are made with PyAV itself, not with the writer under test."""

import contextlib
import functools
import io
import socketserver
import ssl
import threading
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from tensorvision.support.video import open_file


def read_video(path):
    return (frame.pixels for frame in open_file(path).frames)


@contextlib.contextmanager
def room_for(size):
    """No file can grow beyond this many bytes. As on a full disk, the write that gets there is cut short."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def noise(count, height=48, width=64):
    return np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8)


def make_video(
    path,
    frames,
    codec="libx264",
    times=None,
    matrix=None,
    pixel_shape=1,
    audio_seconds=0,
    **container_options,
):
    """BGR frames at 25 a second, or at `times` in milliseconds. In an MP4, an edit list hides those before 0."""
    with av.open(str(path), "w", container_options=container_options) as container:
        stream = container.add_stream(codec, 25, width=frames[0].shape[1], height=frames[0].shape[0])
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if matrix:
            a, b, c, d = (value << 16 for value in matrix)
            stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 1 << 30])
        if pixel_shape != 1:
            stream.codec_context.sample_aspect_ratio = pixel_shape
        sound = audio_seconds and container.add_stream("aac", 8000, layout="mono")
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="bgr24")
            frame.pts, frame.time_base = (
                (times[number], Fraction(1, 1000)) if times else (number, Fraction(1, 25))
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(
                np.zeros((1, 8000 * audio_seconds), np.float32), "fltp", "mono"
            )
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(sound.encode(silence) + sound.encode())
    return path


def serving(content_type, chunks):
    """A loopback server that answers with what `chunks()` yields. Its address holds a password and a key."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                for chunk in chunks():
                    self.wfile.write(chunk)

        def log_message(self, *_):
            pass

    return _running(ThreadingHTTPServer(("127.0.0.1", 0), Handler), "http")


def serving_folder(folder, certificate=None):
    """A loopback server of files, without ranges; with TLS if given the path of a key and its certificate."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if "/moved/" not in self.path:
                with contextlib.suppress(OSError):
                    super().do_GET()
                return
            self.send_response(302)
            self.send_header("Location", self.path.replace("/moved/", "/"))
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    return _running(server, "https" if certificate else "http", "{scheme}://localhost:{port}")


@contextlib.contextmanager
def _running(server, scheme, address="{scheme}://me:SECRET@127.0.0.1:{port}/video?key=SECRET"):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield address.format(scheme=scheme, port=server.server_address[1])
        finally:
            server.shutdown()


def serving_rtsp(frames):
    """A loopback RTSP server that plays these frames once, as H.264 within its own connection."""
    session = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\n"

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            method = None
            while method != b"PLAY":
                request = list(iter(lambda: self.rfile.readline().strip(), b""))
                method, number = request[0].split()[0], next(line for line in request if b"CSeq" in line)
                body = session if method == b"DESCRIBE" else ""
                self.wfile.write(
                    f"RTSP/1.0 200 OK\r\n{number.decode()}\r\nSession: 1\r\nContent-Length: {len(body)}\r\n"
                    f"Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n{body}".encode()
                )
            with av.open(
                SimpleNamespace(write=self.send), "w", "rtp", buffer_size=1400, options={"packetsize": "1400"}
            ) as out:
                stream = out.add_stream("libx264", 25, width=frames.shape[2], height=frames.shape[1])
                for number, pixels in enumerate(frames):
                    frame = av.VideoFrame.from_ndarray(pixels, format="bgr24")
                    frame.pts = number
                    out.mux(stream.encode(frame))
                out.mux(stream.encode())

        def send(self, packet):
            is_report = packet[1] == 200
            self.wfile.write(b"$" + bytes([is_report]) + len(packet).to_bytes(2, "big") + packet)
            return len(packet)

    return _running(socketserver.TCPServer(("127.0.0.1", 0), Handler), "rtsp")


def serving_camera(frames):
    """Motion JPEG, as network cameras send it, of what `frames()` yields."""

    def chunks():
        for pixels in frames():
            Image.fromarray(pixels[..., ::-1]).save(data := io.BytesIO(), "JPEG")
            yield b"--cut\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (
                data.tell(),
                data.getvalue(),
            )

    return serving("multipart/x-mixed-replace;boundary=cut", chunks)
