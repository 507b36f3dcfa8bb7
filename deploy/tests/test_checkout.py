"""A clone made with Git's default settings on Windows."""

from support import ROOT, run


def test_a_clone_with_autocrlf_has_every_file_as_it_was_committed(tmp_path):
    run("git", "clone", "--quiet", "--config=core.autocrlf=true", ROOT, tmp_path)
    assert b"\r" not in (tmp_path / "deploy/image/learn").read_bytes()
    assert run(tmp_path / "deploy/image/until-done", "echo", "ran").stdout == "ran\n"

    entries = run("git", "ls-files", "--stage", "-z", cwd=tmp_path).stdout.split("\0")[:-1]
    committed = {entry.split("\t")[1]: entry.split()[1] for entry in entries}
    hashes = run("git", "hash-object", "--no-filters", *committed, cwd=tmp_path).stdout.split()
    assert dict(zip(committed, hashes, strict=True)) == committed
