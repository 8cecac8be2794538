"""A CSV file or a DataFrame, as columns of numbers that know which row each came from."""

import csv
import io
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from polyak.core.errors import EnvError, SettingsError, suggest
from polyak.core.extras import optional
from polyak.datasets.steps import Where, refuse

TERMINATED = "terminated"
"""The column that is read without being named."""

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 100
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_MISSING = ["", "nan", "na", "n/a", "#n/a", "null", "none"]


class Table:
    """Rows are named as the user sees them: by the file's line, or by the DataFrame's index.

    Args:
        source: A path or a DataFrame.
        needed: The names that it must have. In a file, the first line with them all is the header.
        labels: The one among them that holds text, if any.
        decimal: The decimal mark in text. None takes a comma if any number has one.
        encoding: That of a file.
    """

    def __init__(
        self,
        source: Any,
        needed: Sequence[str],
        labels: str | None,
        decimal: str | None,
        encoding: str,
    ) -> None:
        self._pandas = optional("pandas", "tables")
        if decimal not in (None, ".", ","):
            raise SettingsError(f"decimal must be '.' or ',', not {decimal!r}.")
        self._decimal, self._separator = decimal, ""
        if isinstance(source, str | os.PathLike):
            self.name = os.fspath(source)
            frame = self._read(Path(source).expanduser(), needed, labels, encoding)
        elif isinstance(source, self._pandas.DataFrame):
            self.name, frame = "the DataFrame", source.rename(columns=lambda x: str(x).strip())
        else:
            raise SettingsError(
                f"A table is a CSV file or a DataFrame, not {type(source).__name__}."
            )
        frame = frame.set_axis(_spelt_as([*needed, TERMINATED], list(frame.columns)), axis=1)
        self._require_columns(list(frame.columns), needed)
        self._frame = frame[frame.notna().any(axis=1)]

    def __contains__(self, column: str) -> bool:
        return column in self._frame.columns

    def __len__(self) -> int:
        return len(self._frame)

    def where(self, columns: Sequence[str], rows: np.ndarray | None = None) -> Where:
        """Names the cells of an array that holds these columns, and these rows or all."""
        labels = self._frame.index if rows is None else self._frame.index[rows]
        return lambda row, i: f"Row {labels[row]}, column {columns[i]!r} of {self.name}"

    def groups(self, column: str) -> np.ndarray:
        """A number for each distinct value, counted in the order in which they first appear."""
        cells = self._frame[column]
        if not self._pandas.api.types.is_numeric_dtype(cells):
            cells = cells.astype("string").str.strip().replace("", None)
        numbers = self._pandas.factorize(cells)[0]
        refuse(numbers < 0, self.where([column]), lambda *_: "is missing")
        return numbers

    def numbers(self, columns: Sequence[str]) -> dict[str, np.ndarray]:
        """Each column, with NaN for a missing value. All must have the same decimal mark."""
        cells = {name: self._frame[name] for name in columns}
        is_numeric = self._pandas.api.types.is_numeric_dtype
        texts = {name: x.astype("string") for name, x in cells.items() if not is_numeric(x)}
        has_commas = self._has_decimal_commas(texts)
        cells |= {name: self._parsed(name, x, has_commas) for name, x in texts.items()}
        return {name: x.to_numpy(np.float64, na_value=np.nan) for name, x in cells.items()}

    def _has_decimal_commas(self, texts: dict[str, Any]) -> bool:
        if self._decimal is not None:
            return self._decimal == ","
        found = [x[x.str.fullmatch(r"[^.]*,[^.]*", na=False)] for x in texts.values()]
        if not any(map(len, found)):
            return False
        thousands = r"\s*[-+]?[1-9]\d{0,2}(,\d{3})+\s*"
        if self._separator != ";" and all(x.str.fullmatch(thousands).all() for x in found):
            example = next(x.iloc[0] for x in found if len(x))
            raise EnvError(
                f"In {self.name}, the comma in {example!r} may separate thousands. If it is the "
                "decimal mark, give decimal=','. If not, save the numbers without it."
            )
        return True

    def _parsed(self, column: str, text: Any, has_commas: bool) -> Any:
        cells, where = text, self.where([column])
        if has_commas:
            has_point = text.str.contains(".", regex=False, na=False).to_numpy(bool)
            both = "but other numbers have a decimal comma. Use one mark, and none for thousands"
            refuse(has_point, where, lambda row, _: f"is {cells.iloc[row]!r}, {both}")
            text = text.str.replace(",", ".", regex=False)
        try:
            return text.astype("Float64")
        except ValueError:  # it has words or blanks, which take longer
            text = text.str.strip().str.lower().replace(_WORDS)
        numbers = self._pandas.to_numeric(text, errors="coerce")
        faulty = (numbers.isna() & text.notna() & ~text.isin(_MISSING)).to_numpy(bool)
        refuse(faulty, where, lambda row, _: f"is {cells.iloc[row]!r}, which is not a number")
        return numbers

    def _read(self, path: Path, needed: Sequence[str], labels: str | None, encoding: str) -> Any:
        try:
            with path.open(encoding=encoding) as file:
                lines, rest = list(itertools.islice(file, _MOST_TITLE_LINES)), file.read()
            header, self._separator = self._find_header(lines, needed)
            names, *first = (_cells(line, self._separator) for line in lines[header:])
            names = _spelt_as(needed, names)
            places = [names.index(name) for name in needed if name != labels]
            sample = [row[i] for row in first for i in places if i < len(row)]
            if self._has_decimal_commas({"": self._pandas.Series(sample, dtype="string")}):
                self._decimal = ","
            # Zeros stand for the header, which fixes the number of cells in a row.
            zeros = "\n" * header + self._separator.join("0" * len(names)) + "\n"
            frame = self._pandas.read_csv(
                io.BytesIO("".join([zeros, *lines[header + 1 :], rest]).encode()),
                sep=self._separator,
                decimal=self._decimal or ".",
                header=None,
                skiprows=header,
                dtype={names.index(labels): str} if labels else None,
                skip_blank_lines=False,
                skipinitialspace=self._separator != "\t",
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
            )
        except OSError as error:
            raise EnvError(f"Cannot read {self.name}: {error.strerror}.") from None
        except (UnicodeError, LookupError):
            raise EnvError(
                f"{self.name} is not text in the encoding {encoding.removesuffix('-sig')}. Save it "
                "as CSV UTF-8, or give its encoding, such as encoding='cp1252' or 'utf-16'."
            ) from None
        except (self._pandas.errors.ParserError, csv.Error) as error:
            problem = str(error).strip().rpartition("error: ")[2]
            raise EnvError(
                f"{self.name} has a row that does not fit its header: {problem}. With decimal "
                "commas, the separator must be another character."
            ) from None
        frame.index += header + 1
        return frame.iloc[1:].set_axis(names, axis=1)

    def _find_header(self, lines: list[str], needed: Sequence[str]) -> tuple[int, str]:
        """The line and the separator that give the most of the needed names."""
        if not any(line.strip() for line in lines):
            raise EnvError(f"{self.name} is empty.")
        cells = {
            (number, mark): _spelt_as(needed, _cells(line, mark))
            for number, line in enumerate(lines)
            for mark in _SEPARATORS
        }
        best = max(
            cells, key=lambda at: (len(set(needed) & set(cells[at])), -at[0], len(cells[at]))
        )
        self._require_columns(cells[best], needed)
        return best

    def _require_columns(self, names: list[str], needed: Sequence[str]) -> None:
        for name in needed:
            if name not in names:
                hint = suggest(name, names) or f" Its columns are {names!r:.300}."
                raise EnvError(f"There is no column {name!r} in {self.name}.{hint}")
            if names.count(name) > 1:
                raise EnvError(f"There are two columns called {name!r} in {self.name}.")


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _spelt_as(needed: Sequence[str], names: list[str]) -> list[str]:
    """A needed name that is absent takes the column that differs from it only in case."""
    absent = {name.lower(): name for name in needed if name not in names}
    return [name if name in needed else absent.get(name.lower(), name) for name in names]
