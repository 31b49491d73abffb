"""What a command wrote in an output folder, so that it resumes and replaces only its own files.

Files are written in a hidden staging folder and renamed into place. Their digests go on record
before that, so that after a kill at any moment every file in place is still recognised.
"""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import locket
import msgspec

from shapeprior.cohort.fingerprints import digest_of
from shapeprior.cohort.guards import check_outputs, in_the_way
from shapeprior.files.listing import PathLike
from shapeprior.grid.errors import InputError

HIDDEN = ".shapeprior"
WHOLE_RUN = ""
"""The name of the record of files that belong to no one case."""


class Record(msgspec.Struct):
    """One case's outputs. `source` and `settings` are the fingerprints that they came from.

    `files` has the digests that count as the command's own, by path within the output folder.
    `settings` is empty until every file is in place.
    """

    files: dict[str, list[str]] = {}
    source: str = ""
    settings: str = ""
    rows: list[dict[str, Any]] = []


@dataclass(frozen=True)
class Ledger:
    """The records of one `command` in `folder`. `inputs` are the real paths of those inside it."""

    folder: Path
    command: str
    overwrite: bool
    inputs: frozenset[Path]

    def read(self, name: str) -> Record:
        try:
            return msgspec.json.decode(self._path(name).read_bytes(), type=Record)
        except FileNotFoundError, msgspec.DecodeError:
            return Record()

    def altered(self, record: Record) -> set[str]:
        """Return the files of `record` that someone has changed."""
        there = (file for file in record.files if (self.folder / file).exists())
        return {file for file in there if digest_of(self.folder / file) not in record.files[file]}

    def holds(self, record: Record, wanted: Record) -> bool:
        """Say whether `record` has the fingerprints `wanted`, and all its files are there."""
        if self.overwrite or (record.source, record.settings) != (wanted.source, wanted.settings):
            return False
        return all((self.folder / file).exists() for file in record.files)

    def check_replaceable(self, name: str, files: Iterable[str]) -> None:
        """Refuse `files` that exist and are not as the record `name` has them."""
        known = self.read(name).files
        for file in () if self.overwrite else files:
            path = self.folder / file
            if path.exists() and digest_of(path) not in known.get(file, ()):
                raise in_the_way(path)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield an empty folder, from which `publish` takes files."""
        if not (self.folder / HIDDEN).is_dir():
            raise InputError(f"{self.folder} is out of reach. Choose a folder that workers share.")
        folder = self.folder / HIDDEN / "staging" / secrets.token_hex(8)
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def publish(self, name: str, staged: Path, record: Record, keep: Iterable[str] = ()) -> None:
        """Put the files of `staged` in the place of those on record as `name`, and save `record`.

        Files on record stay if someone has changed them, or if they are in `keep` and not staged.
        """
        old = self.read(name)
        new = {
            path.relative_to(staged).as_posix(): digest_of(path)
            for path in sorted(staged.rglob("*"))
            if path.is_file()
        }
        altered = self.altered(old) - (new.keys() if self.overwrite else set())
        altered = {file for file in altered if digest_of(self.folder / file) != new.get(file)}
        new = {file: digest for file, digest in new.items() if file not in altered}
        for file, digest in new.items():
            self._check_destination(self.folder / file, digest, file in old.files)
        staying = altered | {file for file in keep if (self.folder / file).exists()}
        kept = {file: digests for file, digests in old.files.items() if file in staying}
        either = {file: [*old.files.get(file, []), digest] for file, digest in new.items()}
        source = old.source or record.source
        self._write(name, Record(old.files | either, source, "", old.rows), staged)
        for file in old.files.keys() - new.keys() - kept.keys():
            self._remove(file)
        for file in new:
            (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
            (staged / file).replace(self.folder / file)
        files = kept | {file: [digest] for file, digest in new.items()}
        self._write(name, msgspec.structs.replace(record, files=files), staged)

    def withdraw(self, name: str) -> None:
        """Remove the unchanged files on record as `name`. This needs no free space."""
        record = self.read(name)
        for file in record.files.keys() - self.altered(record):
            self._remove(file)

    def _check_destination(self, path: Path, digest: str, on_record: bool) -> None:
        if path.exists():
            if path.resolve() in self.inputs:
                raise InputError(f"Writing {path} would replace an input. Choose another output.")
            if not (on_record or self.overwrite or digest_of(path) == digest):
                raise in_the_way(path)

    def _remove(self, file: str) -> None:
        path = self.folder / file
        inside = path.parent.resolve().is_relative_to(self.folder.resolve())
        if inside and path.resolve() not in self.inputs:
            path.unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        key = hashlib.sha256(os.fsencode(name)).hexdigest()[:32]
        return self.folder / HIDDEN / self.command.lower() / f"{key}.json"

    def _write(self, name: str, record: Record, staged: Path) -> None:
        temporary = staged / ".record"
        temporary.write_bytes(msgspec.json.encode(record, order="sorted"))
        self._path(name).parent.mkdir(exist_ok=True)
        temporary.replace(self._path(name))


@contextmanager
def open_ledger(
    output: PathLike, command: str, inputs: Iterable[PathLike], overwrite: bool
) -> Iterator[Ledger]:
    """Lock `output` against other runs, and clear what a killed one left half written."""
    folder = Path(output).absolute()
    hidden, real = folder / HIDDEN, folder.resolve()
    hidden.mkdir(parents=True, exist_ok=True)
    inside = (path for path in (Path(p).resolve() for p in inputs) if path.is_relative_to(real))
    with ExitStack() as stack:
        try:
            with suppress(OSError):  # some network file systems have no locks
                stack.enter_context(locket.lock_file(hidden / "lock", timeout=0))
        except locket.LockError:
            raise InputError(
                f"Another run is writing in {output}. Wait for it, or choose another output."
            ) from None
        shutil.rmtree(hidden / "staging", ignore_errors=True)
        stack.callback(shutil.rmtree, hidden / "staging", ignore_errors=True)
        yield Ledger(folder, command, overwrite, frozenset(inside))


@contextmanager
def output_folder(
    output: PathLike,
    command: str,
    files: Iterable[str],
    inputs: Iterable[PathLike] = (),
    overwrite: bool = False,
) -> Iterator[Path]:
    """Yield a folder to write in, whose files move to `output` when the block ends.

    This serves commands that have one result, and not one a case. Before the block starts, any of
    `files` is refused that would replace an input or, without `overwrite`, someone else's work.
    """
    files, inputs = list(files), list(inputs)
    check_outputs([Path(output) / file for file in files or [HIDDEN + "/lock"]], inputs)
    with open_ledger(output, command, inputs, overwrite) as ledger, ledger.staging() as staged:
        ledger.check_replaceable(WHOLE_RUN, [*files, *ledger.read(WHOLE_RUN).files])
        yield staged
        ledger.publish(WHOLE_RUN, staged, Record())
