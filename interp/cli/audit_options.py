"""How `AuditOptions` is typed on a command line."""

from typing import Any, get_args

from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec, PrimitiveTypeInfo

from interp.auditing.options import AcquisitionOption, Sizes

REGISTRY = ConstructorRegistry()


@REGISTRY.primitive_rule
def _one_word_each(option: PrimitiveTypeInfo) -> PrimitiveConstructorSpec[Any] | None:
    if option.type_origin is tuple and get_args(option.type) == get_args(Sizes):
        return PrimitiveConstructorSpec(
            nargs=1,
            metavar="FIT,SELECT,TEST",
            # `AuditOptions` refuses a part that is not a number, in one line.
            instance_from_str=lambda words: tuple(
                int(part) if part.strip().isdecimal() else part for part in words[0].split(",")
            ),
            is_instance=lambda sizes: isinstance(sizes, tuple),
            str_from_instance=lambda sizes: [",".join(map(str, sizes))],
        )
    if option.type == AcquisitionOption:
        return PrimitiveConstructorSpec(
            nargs=1,
            metavar="NAME",
            instance_from_str=lambda words: words[0],
            is_instance=lambda name: isinstance(name, str),
            str_from_instance=lambda name: [name],
        )
    return None
