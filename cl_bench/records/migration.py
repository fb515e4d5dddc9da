"""From every earlier format to the present one. tests/fixtures has a results folder of each."""

from cl_bench.records.model import FORMAT, Record


def migrated(record: Record) -> Record:
    """Formats 2 and 3 only add: fields whose defaults are right for an earlier record, and parts of a saved state.

    An earlier record does not say how many inputs it stored, so its sizes stay as they were counted, and tables say so.
    """
    return record if record.format == FORMAT else record.replace(format=FORMAT)
