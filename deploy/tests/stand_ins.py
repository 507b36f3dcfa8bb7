"""Images made of the host's own programs, so that the tests need no registry."""

import re
import tarfile
import tempfile

from support import BINARY, docker, run, tool

# What the Dockerfile, the image's scripts and the tests call.
PROGRAMS = ["sh", "basename", "cat", "chmod", "env", "install", "mv", "rm", "sleep", "tar", "tr"]


def debian(tag):
    """Stands in for Debian. Its apt-get does nothing, so the image has no Vulkan loader."""
    files = {f"bin/{name}": tool(name) for name in PROGRAMS} | {"bin/apt-get": tool("true")}
    _import(tag, files | _libraries(BINARY, *files.values()), ["tmp"])


def binary(tag):
    _import(tag, {"understudy": BINARY}, [])


def pause(tag):
    """Holds a pod's namespaces open."""
    program = tool("sleep")
    _import(tag, {"sleep": program} | _libraries(program), [], 'ENTRYPOINT ["/sleep", "infinity"]')


def prometheus(tag):
    """The real server, with the user, folder and config path of the official image."""
    program = tool("prometheus")
    _import(
        tag,
        {"bin/prometheus": program} | _libraries(program),
        ["prometheus"],
        "USER 65534",
        "WORKDIR /prometheus",
        'ENTRYPOINT ["/bin/prometheus", "--config.file=/etc/prometheus/prometheus.yml"]',
    )


def _libraries(*programs):
    listings = (run("ldd", program, check=False).stdout for program in programs)
    return {path[1:]: path for text in listings for path in re.findall(r"(/\S+) \(0x", text)}


def _import(tag, files, writable_folders, *changes):
    with tempfile.NamedTemporaryFile() as file:
        with tarfile.open(file.name, "w", dereference=True) as archive:
            for name, path in files.items():
                archive.add(path, name)
            for name in writable_folders:
                folder = tarfile.TarInfo(name)
                folder.type, folder.mode = tarfile.DIRTYPE, 0o1777
                archive.addfile(folder)
        docker("import", *(f"--change={change}" for change in changes), file.name, tag)
