"""What a column's name says of it. Numbers alone cannot tell a postcode from a price."""

import re
from enum import Enum, auto

from fitline.formula.census import ColumnCount

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")
_ID = re.compile(r"(.* )?(id|uuid|guid|identifier)|id .*")
_CODE = re.compile(r"(.* )?(zip|zipcode|postcode|postalcode|pincode|plz|fips|code)")
_SERIAL = re.compile(
    r"(.* )?(no|nr|num|number|key|serial|phone|ssn|isbn|sku)|[a-z]+id|"
    r"index|idx|row|rownum|obs|case|record|order|account|subject|patient|invoice|ticket|ref"
)
_ENDS_LIKE_ID = re.compile(r".*(aid|bid|acid|humid|lipid|luid|quid|lid|rid|mid|vid|kid|oid|apid)")
_AXIS = re.compile(r"x|t|trend|age|dose|(.* )?(time|period|step|hour|day|week|month|quarter|year|yr)s?( .*)?")
_WHEN_OR_WHERE = re.compile(
    r"(.* )?(date|datetime|timestamp)|year|yr|month|day|lat|latitude|lon|lng|long|longitude"
)
_CALENDAR = re.compile(
    r"(.* )?(hour|(week)?day|dow|week|weekend|month|quarter|qtr|season|year|yr|decade|period)s?( .*)?"
)
_OUTCOME = re.compile(
    r"(.* )?(target|response|outcome|saleprice|price|charges|cost|sales|revenue|profit|salary|wages?|"
    r"yield|mpg|cnt)"
)
_FEWEST_COUNTED = 20


class Role(Enum):
    PLAIN = auto()
    ID = auto()
    CODE = auto()
    SERIAL = auto()
    """An ID if no value repeats, as in order_no, and else a measurement, as in room_number."""


def words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def role_of(name: str) -> Role:
    said = words(name)
    if _ID.fullmatch(said):
        return Role.ID
    if _CODE.fullmatch(said):
        return Role.CODE
    return Role.SERIAL if _SERIAL.fullmatch(said) and not _ENDS_LIKE_ID.fullmatch(said) else Role.PLAIN


def is_counter(name: str, count: ColumnCount) -> bool:
    """Years and doses also run 1, 2, 3, and so may anything in a few rows."""
    if not (count.ends and count.counts_rows) or (_AXIS.fullmatch(words(name)) and name != "X"):
        return False
    low, high = count.ends
    if count.rows < _FEWEST_COUNTED:
        return count.rows >= 8 and count.rises and low in (0, 1) and high - low + 1 == count.rows
    return (0 <= low <= 2 or low > 1000) and not 1500 <= low < high <= 2200


def says_when_or_where(name: str) -> bool:
    return bool(_WHEN_OR_WHERE.fullmatch(words(name)))


def says_calendar(name: str) -> bool:
    return bool(_CALENDAR.fullmatch(words(name)))


def says_outcome(name: str) -> bool:
    return bool(_OUTCOME.fullmatch(words(name)))
