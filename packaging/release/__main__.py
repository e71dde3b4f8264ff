import argparse
import shutil
import sys

from release import archives, cross, portability
from release.archives import ARCHITECTURES, RELEASE


def main() -> None:
    parser = argparse.ArgumentParser(prog="make dist", description="Builds the files of a release in dist/release.")
    parser.add_argument("--only", choices=ARCHITECTURES, help="one architecture instead of both")
    only = parser.parse_args().only

    built = {architecture: cross.build(architecture) for architecture in ([only] if only else ARCHITECTURES)}
    binaries = [folder / name for folder in built.values() for name in (cross.LIBRARY, cross.COMMAND)]
    if problems := [problem for binary in binaries for problem in portability.problems(binary)]:
        sys.exit("\n".join([f"This build would not load on glibc {cross.GLIBC}:", *problems]))

    shutil.rmtree(RELEASE, ignore_errors=True)
    RELEASE.mkdir(parents=True)
    for architecture, folder in built.items():
        archives.write_tarball(architecture, folder)
    archives.write_jar(built)
    archives.write_checksums(RELEASE)
    print(*sorted(RELEASE.iterdir()), sep="\n")


main()
