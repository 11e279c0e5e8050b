import pyarrow as pa
import pytest

from s3_server import s3, s3_server

from .support import jsonl, parquet, save

__all__ = ["s3", "s3_server"]


@pytest.fixture(params=["parquet", "jsonl"])
def write(request, tmp_path):
    def write_records(records):
        if request.param == "parquet":
            return save(
                tmp_path / "a.parquet", parquet(pa.Table.from_struct_array(pa.array(records)))
            )
        return save(tmp_path / "a.jsonl", jsonl(records))

    return write_records
