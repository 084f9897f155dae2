"""Videos and streams for tests. They are made with PyAV itself, not with the writer under test."""

import contextlib
import io
import socketserver
import threading
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import av
import numpy as np
from PIL import Image

from tensorvision.support.video import open_file


def read_video(path):
    return (frame.pixels for frame in open_file(path).frames)


def noise(count, height=48, width=64):
    return np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8)


def make_video(path, frames, codec="libx264", times=None, rotation=0, audio_seconds=0, **container_options):
    """BGR frames at 25 a second, or at `times` in milliseconds. In an MP4, an edit list hides those before 0."""
    with av.open(str(path), "w", container_options=container_options) as container:
        stream = container.add_stream(codec, 25, width=frames[0].shape[1], height=frames[0].shape[0])
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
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


@contextlib.contextmanager
def _running(server, scheme):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"{scheme}://me:SECRET@127.0.0.1:{server.server_address[1]}/video?key=SECRET"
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
