"""The base of everything that users type as JSON: unknown keys fail and name the nearest one."""

from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    StringConstraints,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError


def suggest(word: str, known: list[str]) -> str:
    """The end of a message about an unknown word."""
    if close := get_close_matches(word.lower(), known, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(known)}"


def expecting(what: str) -> WrapValidator:
    """One message for a union, in place of one for each of its members."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise PydanticCustomError("value", "Input should be {what}", {"what": what}) from None

    return WrapValidator(validate)


def _refuse_control_characters(text: str) -> str:
    if any(character < " " or character == "\x7f" for character in text):
        raise ValueError("Input should hold no control characters")
    return text


Line = Annotated[
    str,
    StringConstraints(min_length=1, max_length=1024),
    AfterValidator(_refuse_control_characters),
]


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="wrap")
    @classmethod
    def _explain(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return handler(data)
        except ValidationError as error:
            details = [cls._reworded(problem) for problem in error.errors()]
            raise ValidationError.from_exception_data(cls.__name__, details) from None

    @classmethod
    def _reworded(cls, problem: ErrorDetails) -> InitErrorDetails:
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = f"unknown key; {suggest(str(problem['loc'][-1]), list(cls.model_fields))}"
        kind = PydanticCustomError("value", "{message}", {"message": message})
        return {"type": kind, "loc": problem["loc"], "input": problem["input"]}
