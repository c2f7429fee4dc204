"""Parsing protobuf messages from a short description of the fields that are needed. Others are skipped."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any


def _message_class(name: str, messages: Mapping[str, str]) -> Any:
    # Imported on first use, since most folders have no such files.
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="rlboard.proto")
    kinds = descriptor_pb2.FieldDescriptorProto
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for number, kind, field_name in map(str.split, fields.split(", ")):
            label = kinds.LABEL_REPEATED if kind.endswith("*") else kinds.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=int(number), label=label)
            if (kind := kind.rstrip("*")) in messages:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


@cache
def _decode_error() -> type[Exception]:
    from google.protobuf.message import DecodeError

    return DecodeError


def message_parser(messages: Mapping[str, str]) -> Callable[[str, bytes], Any]:
    """Make a function that parses bytes as the named message, and returns None if they are not one.

    Each message is described as in `1 double time, 2 Item* items`: number, type and name. A * means repeated.
    """
    class_of = cache(partial(_message_class, messages=messages))

    def parse(name: str, data: bytes) -> Any:
        try:
            return class_of(name).FromString(data)
        except _decode_error():
            return None

    return parse
