"""Short ways to write events for the small models."""

from support.service import small_record


def add(id, subject=None, model="m", record=None, **more):
    record = small_record(id if isinstance(id, int) else 0) if record is None else record
    return {"op": "add", "model": model, "id": id, "subject": subject, "record": record, **more}


def delete(id, model="m", **more):
    return {"op": "delete", "model": model, "id": id, **more}


def forget(subject, **more):
    return {"op": "forget", "subject": subject, **more}


def publish(model="m"):
    return {"op": "publish", "model": model}


def drop(model="m"):
    return {"op": "drop", "model": model}


def kinds(outputs):
    return [output.__struct_config__.tag for output in outputs]
