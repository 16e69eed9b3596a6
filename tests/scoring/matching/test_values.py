"""Each row is an expected value, the answers that a reader would pass, and those that a reader would fail."""

# ruff: noqa: E501  (one row a case)

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentbench.scoring.matching import values
from agentbench.scoring.matching.values import expected_problem, matches

# These hold for `substring` and `number` alike.
NUMBERS = [
    ("10", ["We have 10.", "10", "ten", "Ten left", "10.0", "10 (of 12)"], ["We have 100", "110", "10.5", "0.10", "10:30", "10,000", "10²", "often", "ten thousand"]),
    ("7", ["(7)!", "#7", "+7", "7,", "- 7", "Stock - 7", "stock—7", "7kg", "7m", "a 7-day wait", "the 7th", "7°C", "[7]", "No.7", "wait...7", "7. Anything else?"], ["47", "-7", "−7", "–7", "7.5", "7,5", "0.7", ".7", "A7", "7b", "7f3a", "SKU-7", "id_7", "5-7", "7-9", "1/7", "2024-07-07", "1.7.2", "2^7"]),
    ("7", ["seven", "SEVEN.", "not 8 but 7"], ["seventeen", "seventy", "twenty-seven", "seventy seven", "seven hundred", "7 million", "7k", "minus seven", "negative 7", "not 7", "It isn't 7, it's 9", "7 or 8", "6 or 7", "seven point five"]),
    ("7", ["**7**", "*7*", "_7_", "__7__", "`7`", "| A1 | 7 |", "$7$", r"\boxed{7}", r"\(7\)", "<b>7</b>", "```\n7\n```"], ["-**7**", "**-7**", "~~7~~ 8", "**7**0"]),
    ("-7", ["-7", "It is −7.", "minus seven", "-$7", "$-7", "(-7)", "温度是-7度", "零下七度", "-7.0", "x=-7"], ["7", "5-7", "-70", "-7.5", "A-7", "- 7"]),
    ("17", ["库存有17个", "在庫は17個です", "17개입니다", "มี17ชิ้น", "１７", "١٧", "۱۷", "१७", "๑๗", "十七个", "有**17**个", "是17，200个已售", "\u200f17\u200e", "17шт", "[17,200]"], ["库存有170个", "١٧٠", "二十七", "一百一十七", "17万", "17,200", "17 200", "17½"]),
    ("1", ["one", "Only one is left.", "有一个", "1 of 3"], ["No one knows", "one of them", "someone", "一共有5个", "A1", "Steps:\n1. Look\n2. Ask", "one hundred", "11", "1,000"]),
    ("2", ["两个", "two", "1. Look\n2. Found 2"], ["5 m²", "H₂O", "1. Look\n2. Ask", "**1. Look**\n**2. Ask**", "two dozen"]),
    ("0", ["0", "zero", "0.00", "$0", "零"], ["10", "0.5", "1.0", "100"]),
    ("1234", ["1,234", "1 234", "1\u202f234", "1'234", "$1,234.00", "1.234 €", "١٬٢٣٤", "1{,}234", "one thousand two hundred and thirty-four", "一千二百三十四"], ["1.234", "11,234", "1,234,567", "1,234.5", "12,34"]),
    ("1,234.5", ["1234.5", "1234.50", "1.234,50", "1 234,5", "USD1234.50", "1,234.50 dollars"], ["1234", "234.5", "1234.55"]),
    ("234", ["1, 234", "1\n234"], ["1,234", "1.234"]),
    ("1500000", ["1.5 million", "1,500,000", "1.500.000", "15,00,000", "150万", "150만", "15 lakh", "1.5e+6", "1.5 × 10^6", "一百五十万"], ["1.5", "15 million"]),
    ("35000", ["3万5千", "三万五千", "35k", "thirty-five thousand"], ["3万", "35"]),
    ("105", ["一百零五", "a hundred and five"], ["100 and 5"]),
    ("5", ["5千克", "5千米"], ["5千"]),
    ("12", ["a dozen", "twelve"], ["1 2", "1,2", "1½"]),
    ("19.90", ["$19.9", "19,90 €", "١٩٫٩", "19.900000000000002"], ["19.99", "19", "119.90", "19.91"]),
    ("$17.50", ["17.5", "17.50 USD", "US$17.50", "$ 17.50"], ["€17.50", "17.50 euros", "$17"]),
    ("50%", ["50%", "50 %", "fifty percent", "百分之五十"], ["150%", "5%", "$50"]),
    ("12345678901234567890", ["12345678901234567890"], ["12345678901234567891"]),
]  # fmt: skip

SUBSTRINGS = [
    ("Paris", ["paris", "It's PARIS!", "Paris's mayor", "a Paris-based firm", "[Paris](https://x.org)", "首都是Paris。", "not only Paris", "Ｐａｒｉｓ", "Pa\u00adris"], ["Parisian", "comparison", "not Paris", "paris_office", "paris@x.org"]),
    ("Blue Heron", ["blue  heron", "Blue\nHeron", "Blue\u00a0Heron", "**Blue** Heron", "blue-heron", "Blue Heron™"], ["Blue Herons", "Blue. Heron", "Blue"]),
    ("in_stock", ["in stock", r"in\_stock", "`in_stock`"], ["not in stock", "isn't currently in stock", "not_in_stock", "within stock"]),
    ("shipped", ["It has shipped.", '{"status":"shipped"}'], ["unshipped", "It hasn't been shipped", "not yet shipped", "It is **not** shipped"]),
    ("refundable", ["whether or not refundable"], ["non-refundable"]),
    ("not found", ["Not found.", "It wasn't found"], ["found"]),
    ("can't", ["I can’t.", "I cannot", "I can not"], ["I can"]),
    ("can", ["I can."], ["I can't", "cancel"]),
    ("S", ["Size S"], ["It's size M"]),
    ("A1", ["a1", "SKU-A1", "(A1)", "商品A1有货"], ["A10", "BA1", "A1-B", "a 1-day wait", "A1.5"]),
    ("ORD-1042", ["ord‑1042", "ORD 1042.", "订单ORD-1042已发货"], ["ORD-10421", "ORD-1042-B", "WORD-1042"]),
    ("1042", ["ORD-1042", "1041,1042,1043"], ["-1042", "10420"]),
    ("02134", ["MA 02134"], ["2134"]),
    ("1.2.3", ["v1.2.3", "It is 1.2.3."], ["1.2.30", "1.2.3.4", "11.2.3", "0.1.2.3"]),
    ("3.1", ["Python 3.1", "3.10 kg"], ["Python 3.10", "v3.10", "3.1.4", "3.14"]),
    ("10:30", ["at 10:30.", "10:30:00"], ["10:30:15", "110:30"]),
    ("2024-03-05", ["March 5, 2024", "5th of March 2024", "2024-03-05T10:00:00Z", "2024年3月5日"], ["March 15, 2024", "2024-05-03", "2024-03-051"]),
    ("2024", ["on 2024-03-05", "二〇二四年"], ["12024"]),
    ("7 days", ["seven days", "7days"], ["17 days", "twenty-seven days", "7 weeks"]),
    ("bob@x.org", ["Write to bob@x.org.", "<bob@x.org>"], ["jim.bob@x.org", "jim-bob@x.org", "bob@x.org.uk"]),
    ("main.py", ["src/main.py", "`main.py`"], ["domain.py", "main.pyc", "test_main.py"]),
    ("C", ["It is in C."], ["C++", "C#"]),
    ("C++", ["It is C++.", "c++17"], ["C"]),
    ("__init__", ["`__init__`", "in __init__"], ["init"]),
    ('"status": "paid"', ['{"id":1,"status":"paid"}'], ['{"status":"unpaid"}']),
    ("Café", ["cafe\u0301", "CAFÉ"], ["cafés"]),
    ("cafe", [], ["cafe\u0301"]),
    ("Straße", ["STRASSE"], ["Hauptstraße"]),
    ("Diyarbakır", ["DİYARBAKIR", "Diyarbakır'da"], []),
    ("Αθήνας", ["ΑΘΗΝΑΣ"], []),
    ("Москва", ["Это МОСКВА."], ["Москвадом", "не Москва"]),
    ("北京", ["首都是北京。", "北京市"], ["南京", "不是北京"]),
    ("张三", ["是张三。", "张三是客户"], ["张四"]),
    ("七", ["七个", "7"], ["十七个"]),
    ("インド", ["それはインドです", "ｲﾝﾄﾞ"], ["インドネシア"]),
    ("서울", ["수도는 서울입니다"], ["부산입니다"]),
    ("กรุงเทพ", ["เมืองหลวงคือกรุงเทพครับ"], ["เชียงใหม่"]),
    ("राम", ["वह राम है।"], ["रामायण", "आराम"]),
    ("القاهرة", ["في القَاهِرَة", "بالقاهرة"], ["الإسكندرية"]),
    ("ירושלים", ["בירושלים"], ["חיפה"]),
    ("17", ["১৭টি আছে", "و17 قطعة", "כ17", "כ-17", "17만큼"], ["و170", "17ではありません", "17이 아닙니다"]),
    ("3", ["共有三单", "有三家店"], ["三星"]),
    ("Smith", ["J.Smith", "Dr.Smith", "Ask Smith.He knows"], ["John.Smith@x.org", "smith.py"]),
    ("cancelled", ["It can be cancelled", "It was canceled"], ["It cannot be cancelled", "It can't be cancelled"]),
    ("发货", ["已发货"], ["没有发货", "还沒发货"]),
    ("東京", ["大阪ではなく東京です", "東京ではないですか"], ["東京ではありません", "東京じゃない", "他不在東京"]),
    ("Ankara", ["İzmir değil, Ankara"], ["Ankara değil", "no es Ankara"]),
    ("أحمد علی", ["اسمه احمد علي"], ["احمد"]),
    ("10.0.0.1", ["10.0.0.1:8080", "10.0.0.1/24"], ["10.0.0.10:80"]),
    ("8080", ["127.0.0.1:8080"], ["127.0.0.1:18080"]),
    ("example.com", ["www.example.com"], ["myexample.com"]),
    ("14:30", ["14:30h", "2024-03-05T14:30:00Z", "14:30-15:00", "13:00–14:30", "2:30 PM", "2:30p.m."], ["2:30 AM", "2:30", "14:30:15", "not 2:30 pm"]),
    ("9:00", ["09:00", "9am", "9:00 PM"], ["19:00", "9 amps"]),
    ("12 AM", ["00:00"], ["12 PM"]),
    ("2025-01-15", ["15.01.2025", "am 15.1.2025."], ["16.01.2025", "3.15.01.2025"]),
    ("✅", ["Done ✅\ufe0f"], ["Done"]),
]  # fmt: skip

ONLY_NUMBERS = [
    ("17", ["A1 has 17 in aisle 3", "10 + 7 = 17", "I had 9, but the answer is 17", "017", "In 2024, 17 sold"], ["17 + 3 = 20", "15 16 17 18 19", "I had 17. Answer: 9", "none"]),
    ("0.5", ["1/2", "½", "50%", ".5", "0,5", r"\frac{1}{2}", "zero point five", "零点五"], ["5", "0.54", "1/2/2024"]),
    ("1.5", ["1½", "1 1/2"], ["11/2"]),
    ("33.333333333", ["33.33", "33.3333"], ["33", "33.34"]),
    ("17 kg", ["17"], ["18 kg"]),
    ("9500", [r"9\,500", r"9.5 \times 10^{3}"], [r"19\,500"]),
    ("2.5", [r"2\frac{1}{2}", r"\boxed{\dfrac{5}{2}}"], [r"\frac{2}{5}"]),
    ("-0.5", [r"\frac{-1}{2}", r"-\frac12"], [r"-\frac{-1}{2}"]),
    ("1e-3", ["0.001"], ["1"]),
]  # fmt: skip

EXACT = [
    ("Paris", [" paris\n", "Paris.", "**Paris**", '"Paris"', "`Paris`", "“Paris.”", "```text\nParis\n```"], ["It is Paris", "Paris, France", "Paris?", ""]),
    ("北京", ["北京。", "「北京」"], ["北京市"]),
    ("1000", ["1,000", "1000.0", "１０００"], ["-1000", "1000 units", "01000", "1.000.0"]),
    ("1.1", ["1.1."], ["1.10", "11"]),
    ("5", ["5."], [".5", "-5"]),
    ("__init__", ["`__init__`"], ["init"]),
    ("...", ["..."], ["", "."]),
]  # fmt: skip

REGEXES = [
    (r"^\d+$", ["17\n", "**17**", "１７"], ["17 left"]),
    (r"can't|unable", ["I can’t", "UNABLE"], ["I can"]),
    ("straße", ["STRASSE"], ["strase"]),
    ("cafe\u0301", ["café"], ["cafe"]),
    (r"\*\*ok\*\*", ["**ok**"], ["ok"]),
]

JSON = [
    ('{"a": 1, "b": [true, null]}', ['{"b":[true,null],"a":1.0}', 'Here:\n```json\n{"a": 1, "b": [true, null]}\n```\nSee [1].', 'For {x} and {"q": 2} it is {"a": 1, "b": [true, null]}.'], ['{"a": "1", "b": [true, null]}', '{"a": true, "b": [true, null]}', '{"a": 1, "b": [1, null]}', '{"a": 1, "b": [null, true]}', '{"a": 1}', '{"a": 1, "b": [true, null], "c": 2}', "a is 1"]),
    ('{"a": 1}', ['First {"a": 2}, but no: {"a": 1}'], ['{"a": 1}, or rather {"a": 2}', '{"x": {"a": 1}}', '{"x": {"a": 1}', '[{"a": 1}]', '{"a": NaN}', '{"a": 1e999}']),
    ('["é", "}"]', ['["\\u00e9", "}"]', '["e\u0301", "}"]'], ['["É", "}"]']),
    ("[0.3]", ["[0.30000000000000004]"], ["[0.31]"]),
    ("[]", ["None: []"], ["[1]", "{}"]),
    ("17", ["17.0", "```json\n17\n```", "It is 17."], ['"17"', "[17]", "170"]),
    ("true", ["true", "It is true."], ["1", "false"]),
]  # fmt: skip

SETS = [
    ("[1001, 1002]", ["[1002, 1001]", '["1001", "1002"]', "Orders 1002 and 1001"], ["[1001, 1002, 1003]", "[1001]", "1001"]),
    ("Oslo, Lima", ['["lima", "Oslo"]', "Lima and Oslo"], ["Oslo, not Lima"]),
    ("[]", ["[]"], ["[1]", "text"]),
]  # fmt: skip

TABLES = {
    "set": SETS,
    "substring": NUMBERS + SUBSTRINGS,
    "number": NUMBERS + ONLY_NUMBERS,
    "exact": EXACT,
    "regex": REGEXES,
    "json": JSON,
}


@pytest.mark.parametrize(("match", "expected", "right", "wrong"), [(m, *row) for m in TABLES for row in TABLES[m]])
def test_a_match_agrees_with_a_reader(match, expected, right, wrong):
    assert expected_problem(expected, match) is None
    refused = [answer for answer in right if not matches(answer, expected, match)]
    passed = [answer for answer in wrong if matches(answer, expected, match)]
    assert (refused, passed) == ([], [])


@pytest.mark.parametrize(
    ("expected", "match", "carried"),
    [
        ("(a", "regex", "position 2"),
        ("many", "number", "1234.5"),
        ("3 or 4", "number", "1234.5"),
        ("nan", "number", "1234.5"),
        ("{'a': 1}", "json", "column 2"),
        ("NaN", "json", "NaN"),
        ('[{"a": 1}]', "set", "match: json"),
    ],
)
def test_a_value_that_does_not_suit_its_match_is_explained_and_matches_nothing(expected, match, carried):
    assert carried in expected_problem(expected, match)
    assert expected_problem(expected, "substring") is None
    assert not matches(expected, expected, match)


@pytest.mark.parametrize("expected", ["", " \u200b"])
def test_an_empty_value_has_one_fault_under_every_match(expected):
    (fault,) = {expected_problem(expected, match) for match in (*TABLES, "judge")}
    assert fault is not None
    assert not matches(expected, expected)


def test_a_pattern_that_backtracks_for_ever_is_cut_off(monkeypatch, caplog):
    monkeypatch.setattr(values, "PATTERN_SECONDS", 0.02)
    assert not matches("a" * 80 + "!", r"^(a|aa)+$", "regex")
    assert [(record.levelname, record.args) for record in caplog.records] == [("WARNING", (r"^(a|aa)+$", 0.02))]


@pytest.mark.parametrize("flood", ["9", "[", '{"', "*a ", "1,", "十", "one hundred ", "\ud800"])
@pytest.mark.parametrize("match", ["substring", "exact", "number", "json"])
def test_a_flood_is_only_a_wrong_answer(flood, match):
    assert not matches(flood * 5000, "[7]" if match == "json" else "7", match)


_TEXT = st.text() | st.lists(st.sampled_from([*"019.,-/ $%e^*_'\n十一万点零负a", "one", " hundred", "not "])).map(
    "".join
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(_TEXT, _TEXT)
def test_any_text_matches_itself_and_nothing_raises(text, other):
    for match in ("substring", "exact"):
        assert matches(text, text, match) == (expected_problem(text, match) is None)
    assert matches(json.dumps([text]), json.dumps([text]), "json")
    for match in TABLES:
        assert matches(other, text, match) in (True, False)


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(-(10**12), 10**12), st.integers(-(10**12), 10**12), st.sampled_from(["substring", "number"]))
def test_whole_numbers_match_only_when_equal(first, second, match):
    assert matches(f"We have {first:,}.", str(first), match)
    assert matches(f"We have {first:,}.", str(second), match) == (first == second)
