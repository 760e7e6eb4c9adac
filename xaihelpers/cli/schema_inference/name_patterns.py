"""Regular expressions that infer a column's role from its name, in any naming convention."""

import re
import unicodedata
from functools import cache

COMBINING_ACCENT_REGEX = r"[\u0300-\u036f]"
CAMEL_CASE_BOUNDARY_REGEX = r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
TOKEN_REGEX = r"[^\W\d_]+|\d+"


@cache
def normalize_name(name: str) -> str:
    """Return ``name`` as lower-case tokens without accents, separated by spaces.

    >>> [normalize_name(name) for name in ("DaysBirth", "DAYS_BIRTH", "days.birth")]
    ['days birth', 'days birth', 'days birth']
    """
    decomposed = unicodedata.normalize("NFKD", str(name))
    unaccented = re.sub(COMBINING_ACCENT_REGEX, "", decomposed)
    separated = re.sub(CAMEL_CASE_BOUNDARY_REGEX, " ", unaccented)
    return " ".join(re.findall(TOKEN_REGEX, separated.lower()))


class NamePattern:
    """A set of regular expressions to match against normalized names.

    :param token_regexes: Alternatives that must match at word boundaries.
    :param substring_regex: An alternative that may match inside a token, for scripts without
        spaces. The default never matches.
    """

    def __init__(self, *token_regexes: str, substring_regex: str = "(?!)") -> None:
        substring_regex = unicodedata.normalize("NFKD", substring_regex)
        self._regex = re.compile(rf"\b(?:{'|'.join(token_regexes)})\b|{substring_regex}")

    def matches_name(self, name: str) -> bool:
        """Return whether any alternative matches ``normalize_name(name)``."""
        return bool(self._regex.search(normalize_name(name)))


# Fragments that several patterns use
CUSTOMER_REGEX = (
    "(?:person|applicant|borrower|customer|cust|client|user|member|obligor|debtor|counterparty"
    "|party|household|kunden?|cliente|klant|emprunteur)"
)
PERSON_REGEX = (
    f"(?:{CUSTOMER_REGEX}|holder|primary|co|main|coapplicant|coborrower|spouse|partner|guarantor|owner"
    "|antragsteller|titular)"
)
DEBTOR_REGEX = f"(?:{CUSTOMER_REGEX}|company|firm|entity|business partner|bp)"
ID_REGEX = "(?:(?:unique )?id|identifier|no|nr|num|number|nummer|numero|key|sk|ref|code|u?uid|hash)"
ORIGINATION_REGEX = (
    r"(?:app|appl|application|applied|orig|origination|originated|issued?|disburs\w*|approval"
    r"|approved|booking|booked|funding|funded|vintage|cohort|loan|contract|decision|antrags?)"
)
YEAR_REGEX = "(?:year|yr|fy|yyyy|jahr|annee|ano|anno|jaar)"

# Identifiers
IDENTIFIER = NamePattern(
    "^id|id$|^sk id|uuid|guid|^(?:index|row ?names?|row|obs|serial|key|no|nr|ref|reference)$",
    "^(?:loan|account|acct|application|app|customer|cust|client|member|contract|agreement|listing"
    "|case|record|row|serial|unique|user|sl|sr) ?(?:id|no|nr|num|number|key|ref|code)$",
    r"^(?:unnamed|index level) \d+$",
)
ID_SUFFIX = NamePattern(r"\w*id")
ID_TOKEN_SUFFIX = NamePattern(rf"(?:{ID_REGEX}|\w+key)$")
DEBTOR = NamePattern(f"^(?:{DEBTOR_REGEX}|gvkey|permno|cik)(?: name| {ID_REGEX})?$")
QUANTITY = NamePattern(
    "amount|amnt|amt|income|inc|salary|balance|bal|price|value|limit|debt|assets|sales|score"
)
BORROWER_ID = NamePattern(
    rf"^(?:(?:sk|hashed|unique|primary) )?"
    rf"(?:{DEBTOR_REGEX} ?{ID_REGEX}|{ID_REGEX} ?(?:de )?{DEBTOR_REGEX})$",
    "^(?:customer|cust|cid|borrower|client|obligor|debtor|user)$",
    f"^(?:ssn|cif|cpf|dni|nif|pesel|(?:national|tax) id)(?: {ID_REGEX})?$",
    substring_regex="^(?:客户|顧客|借款人) ?(?:号|编号|番号|id)$",
)
ACCOUNT_ID = NamePattern(f"^id$|^(?:loan|account|acct|contract|agreement|facility) ?{ID_REGEX}$")

# Sample weights
SAMPLE_WEIGHT = NamePattern(
    r"^(?:sampl\w*|samp|smpl?|case|obs|observation|row|record|population|pop|design|survey|freq"
    r"|frequency|[pf]) ?(?:weights?|wgt|wght|wt)(?: \w+)?$",
    "^(?:weight sample|(?:expansion|raising|sampling|weighting|weight) factor)$",
    "^(?:stichprobengewicht|ipw|inv(?:erse)? prob(?:ability)? (?:weight|wgt|wt))$",
)
# SAS procedures give this name to the count of a grouped row.
SAS_COUNT_NAME = "_FREQ_"
UNQUALIFIED_WEIGHT = NamePattern(
    "^(?:weights?|wgt|wght|wt|gewicht|poids|peso)$", substring_regex="^(?:权重|重み)$"
)
CONTAINS_WEIGHT = NamePattern(
    r"weights?|\w*(?:wgt|wght|wt)|gewicht\w*|poids|peso|ponder\w*|^w$", substring_regex="权重|重み"
)
MULTIPLIER = NamePattern("^(?:freq|frequency|factor|mult|multiplier|gross up|inv(?:erse)? prob)$")
STATUS = NamePattern("status|state|outcome|result|class|grade|rating|stage|bucket|label|target")

# Train-test split columns and their labels
SPLIT_COLUMN = NamePattern(
    "^(?:(?:data|dev|model|cv) )?(?:sample|split|partition|fold|data ?set|part ind|stichprobe"
    "|(?:train|dev) (?:test|val|valid|oot))(?: (?:flag|flg|ind|id|type|name|group|split))?$",
    "^(?:training|test|validation|selected)$",
)
FLAG_TEMPLATE = "^(?:(?:is|in|flag) )?(?:{})(?: (?:flag|flg|ind|set|sample|row))?$"
TEST_FLAG = NamePattern(
    FLAG_TEMPLATE.format("hold ?out|oot|oos|out of time"),
    "^(?:is|in) (?:test|val|validation)$|^test (?:flag|flg|ind|set|sample)$",
    "^validation (?:set|sample)$",
)
TRAIN_FLAG = NamePattern(
    "^(?:is|in) (?:train|training|dev)$|^(?:train|dev) (?:flag|flg|ind|set|sample)$",
    "^train$|^training (?:set|sample)$",
)
TRAIN_LABEL = NamePattern(
    "train|training|trn|dev|development|build|fit|ins|in sample|estimation|modell?ing|entwicklung"
)
VALIDATION_LABEL = NamePattern("val|valid|validate|validation|itv")
TEST_LABEL = NamePattern("test|testing|tst|hold ?out|oos|out of sample")
OUT_OF_TIME_LABEL = NamePattern("oot|otv|out of time")

# Scores
INTEREST_RATE_REGEX = "^(?:loan )?int(?:erest)? ?rate$|^apr$"
SCORE_REGEX = "(?:score|pd|rating|points|probability)"
INTERNAL_SCORE = NamePattern(
    "^(?:(?:internal|own|our|inhouse|in house|incumbent|champion|legacy|prod|production|app"
    f"|application|scorecard|model|(?:old|current|existing) model|old) )+"
    f"(?:risk |credit )?{SCORE_REGEX}$",
    r"^(?:pd|pd (?:score|model|estimate|\d+ m)|prob(?:ability)? (?:of )?default|predicted pd)$",
)
GENERIC_SCORE = NamePattern(
    f"^(?:(?:credit|risk|current|existing|final|total|behaviou?r(?:al)?) ?)?{SCORE_REGEX}$",
    "^(?:(?:sub|risk|loan|credit) ?)?grade$",
    INTEREST_RATE_REGEX,
)
INTEREST_RATE = NamePattern(INTEREST_RATE_REGEX)
PROBABILITY = NamePattern("pd|prob|probability")

# Personal data and category codes
PERSON_NAME = NamePattern(
    "^(?:first|last|full|sur|given|family|vor|nach) ?name$|^(?:prenom|apellidos?|cognome)$",
    f"(?:{PERSON_REGEX}|officer|agent|contact|referee|underwriter|manager|father|mother|kin) ?name",
    substring_regex="姓名|氏名",
)
CONTACT_DETAIL = NamePattern(
    "^(?:name|nom|nombre|nome)$|e ?mail|phone|mobile|address|street|ssn|iban|passport"
)
POSTCODE = NamePattern("zip|zip ?code|post ?code|postal|pin ?code|plz|census tract")
CATEGORY_CODE = NamePattern(
    "(?:type|code|purpose|category|region|state|branch|channel|product|sector|industry|occupation"
    "|naics|id)$",
    "^(?:education|job|housing|home ownership|verw)$",
)

# Dates
DATE = NamePattern(
    r"(?<!to )date|datetime|\w*datum|fecha|dt|timestamp|vintage|yyyymm\w*",
    f"^{ORIGINATION_REGEX} (?:d|month|time|on|at)$",
)
RELATIVE_TO_DATE = NamePattern(r"(?:at|as of|since|before|after)\b.* (?:date|dt)")
PERIOD = NamePattern(
    r"^(?:(?:obs\w*|calendar|snapshot|report\w*|orig\w*|app|application|issue|vintage|cohort) )?"
    r"(?:time|t|period|wave|week|month|quarter)(?: (?:index|idx|id|no|nr|num|number|counter))?$",
    "^(?:vintage|cohort)$",
)
LOAN_AGE = NamePattern(
    r"(?:time|days|weeks|months?|mths|mos|quarters|years) (?:since|from|after) (?:loan )?"
    r"(?:orig\w*|disburs\w*|booking|funding)",
    "^(?:mob|months? on books?|loan age|age of (?:the )?loan|seasoning)(?: in)?(?: months)?$",
)
UNQUALIFIED_YEAR = NamePattern(f"^{YEAR_REGEX}$")
ORIGINATION_YEAR = NamePattern(
    f"^{ORIGINATION_REGEX}(?: date)? ?{YEAR_REGEX}$",
    f"^{YEAR_REGEX} (?:of )?{ORIGINATION_REGEX}$|^(?:vintage|cohort)$",
)
VEHICLE = NamePattern("make|^model$|vehicle|car|mileage|odometer")
APPLICATION_EVENT = NamePattern(r"app|appl|application|applied|antrags?\w*")
ORIGINATION = NamePattern(ORIGINATION_REGEX)
ORIGINATION_EVENT = NamePattern(
    r"(?:app|orig|issue|open|disburs|start|approv|book|fund|request|grant|decision|creat)\w*",
    "vintage|loan date",
)
NON_ORIGINATION_EVENT = NamePattern(
    r"(?:birth|dob|last|next|earliest|first|clos|end|matur|default|due|pa[iy]|pymnt|expir)\w*",
    r"(?:employ|hire|updat|report|charge|chg|settle|hardship)\w*",
)

# Target leakage
POST_ORIGINATION = NamePattern(
    r"recover(?:y|ies|ed)|total (?:pymnt|payments?|paid|repaid|received|rec)|out prncp",
    "(?:last|next) (?:pymnt|payment)|last fico|last credit pull|pymnt plan|payment plan",
    "(?:outstanding|remaining) principal|principal (?:balance|outstanding|overdue)",
    "paid (?:total|principal|interest|late fees)|(?:principal|interest) (?:paid|received|repaid)",
    "payments made|amount (?:paid|repaid)|(?:paid|repaid) amount|^lp|^loan current days",
    "hardship|settlement|deferral term|orig projected additional",
    "(?:charged?|chg|write|written) ?offs?",
    r"lgd|ead|(?:loss given|exposure at|days to|months to|time to) default|(?:net|gross) loss",
    "loss amount|default (?:date|amount|reason)|^loan status$",
)
PRE_ORIGINATION = NamePattern(
    r"prev\w*|prior|past|hist\w*|within|before|bureau|other|existing|ever|num|number|count|since",
    r"\d+ (?:m|mths|months)",
)
