import pytest

from earmark.models.mms.adapters import find_default_adapter

ADAPTER_NAMES = [
    *("eng", "deu", "fas", "ckb", "khm", "swh", "npi", "tgl", "nob", "zlm", "ind", "cmn-script_simplified"),
    *("azb", "azj-script_cyrillic", "azj-script_latin", "srp-script_cyrillic", "srp-script_latin"),
    *("urd-script_arabic", "urd-script_devanagari", "urd-script_latin"),
    *("cak-dialect_central", "cak-dialect_western"),
]


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("de", "deu"),
        ("deu", "deu"),
        ("ckb", "ckb"),
        ("km", "khm"),
        ("fa", "fas"),
        ("sw", "swh"),
        ("swa", "swh"),
        ("ne", "npi"),
        ("tl", "tgl"),
        ("no", "nob"),
        ("ms", "zlm"),
        ("zh", "cmn-script_simplified"),
        ("az", "azj-script_latin"),
        ("sr", "srp-script_cyrillic"),
        ("urd", "urd-script_arabic"),
        ("cak", None),
        ("mdw", None),
        ("zz", None),
        ("qaa", None),
        ("und", None),
    ],
)
def test_language_code_maps_to_adapter(language, expected):
    assert find_default_adapter(language, ADAPTER_NAMES) == expected
