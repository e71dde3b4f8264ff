"""The files of `make dist`, on the oldest systems that they are meant for."""

import subprocess
from pathlib import Path

import pytest

from release import archives, cross, portability
from rig import conda, debian
from rig.embedded import java_host, run_host
from rig.tools import run

OLDEST_CPUS = {"x86_64": "qemu64", "aarch64": "cortex-a53"}
"""qemu64 has nothing from SSSE3 on, and the Cortex-A53 is ARMv8.0."""


def test_the_check_refuses_a_library_that_needs_a_newer_system(tmp_path):
    def problems_of(function: str, *options: str) -> list[str]:
        source = f"void {function}(void); void use(void) {{ {function}(); }}"
        run("cc", "-shared", "-fPIC", "-xc", "-", *options, "-o", tmp_path / "a.so", stdin=source.encode())
        return portability.problems(tmp_path / "a.so")

    assert problems_of("sync") == []
    assert problems_of("getrandom") == ["a.so needs GLIBC_2.25"]
    assert problems_of("sync", "-Wl,--no-as-needed", "-lgcc_s") == ["a.so needs libgcc_s.so.1"]


@pytest.fixture(params=archives.ARCHITECTURES)
def architecture(request):
    return request.param


@pytest.fixture
def plugin(architecture, tmp_path):
    return archives.unpack(architecture, tmp_path / "plugins.d")


def on_an_old_system(architecture: str, plugin: Path) -> list[str | Path]:
    """Goes before a program to run it with the loader and libraries of glibc 2.17, on the oldest CPU."""
    libraries = conda.old_sysroot(architecture) / "lib64"
    [loader] = libraries.glob("ld-linux-*")
    emulator = [debian.qemu(architecture), "-cpu", OLDEST_CPUS[architecture]]
    return [*emulator, loader, "--library-path", f"{libraries}:{plugin}/native"]


@pytest.mark.release
def test_the_tarball_is_complete_and_matches_its_checksums(plugin):
    for folder in (archives.RELEASE, plugin):
        subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=folder, check=True)
    listed = {line.split()[1] for line in (plugin / "SHA256SUMS").read_text().splitlines()}
    assert listed == {str(file.relative_to(plugin)) for file in plugin.rglob("*") if file.is_file()} - {"SHA256SUMS"}
    assert listed >= {f"lib/{archives.NAME}.jar", "LICENSE", "README.md", "docs/installing.md"}
    assert any(name.startswith("conf-examples/") for name in listed)
    notices = (plugin / "THIRD-PARTY-LICENSES").read_text("utf-8")
    assert all(f"  {crate} " in notices for crate in ("ureq", "jni", "zstd-sys", "aws-lc-sys"))


@pytest.mark.release
@pytest.mark.parametrize(
    "keys", [{}, {"wireFormat": "Native", "compression": "zstd"}, {"compression": "gzip"}], ids=str
)
def test_the_library_delivers_on_an_old_system(modern, architecture, plugin, tmp_path, keys):
    modern.sql("CREATE TABLE t (n UInt32, s LowCardinality(String), at DateTime('UTC')) ENGINE = Memory")
    program = tmp_path / "ship_lines"
    compiler = [cross.zig() / "python", "-m", "ziglang", "cc", "-target", f"{architecture}-linux-gnu.{cross.GLIBC}"]
    library = [f"-I{plugin}/include", f"-L{plugin}/native", "-lflume_clickhouse"]
    run(*compiler, plugin / "examples/ship_lines.c", *library, "-o", program)

    text = 'a "quoted" 日志 line, longer than any vector register is wide: ' * 3
    lines = [{"n": n, "s": text, "at": "2026-03-01T12:00:00+08:00"} for n in range(1000)]
    done = run_host([*on_an_old_system(architecture, plugin), program], modern.sink_keys() | keys, lines, tmp_path)
    assert done.returncode == 0, done.stderr
    assert modern.rows("SELECT s, at, count(), sum(n) FROM t GROUP BY s, at") == [
        (text, "2026-03-01 04:00:00", 1000, 499_500)
    ]


@pytest.mark.release
def test_the_command_line_starts_on_an_old_system(architecture, plugin):
    printed = run(*on_an_old_system(architecture, plugin), plugin / "bin" / cross.COMMAND, "--version")
    assert printed == f"{cross.COMMAND} {archives.VERSION}\n"


@pytest.mark.release
def test_the_jar_with_the_libraries_needs_nothing_beside_it(modern, tmp_path):
    modern.sql("CREATE TABLE t (n UInt8) ENGINE = Memory")
    host = java_host(archives.JAR_WITH_LIBRARIES, tmp_path, conda.java(8))
    done = run_host(host, modern.sink_keys(), [{"n": 7}], tmp_path)
    assert done.returncode == 0, done.stderr
    assert modern.rows("SELECT n FROM t") == [(7,)]
