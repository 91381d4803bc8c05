"""The English trigger and termination terms of negation and hedging, as regular expressions.

The patterns match a sentence in which each character of a mention is replaced by `MENTION_MASK`.
"""

import regex

MENTION_MASK = "\ufffc"


def _join_terms(terms: str) -> str:
    """Joins whitespace-separated patterns of whole words. In each, "_" matches whitespace."""
    alternatives = "|".join(terms.split()).replace("_", r"\s++")
    return rf"(?<![\w-])(?:{alternatives})(?![\w-])"


def _compile_pattern(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.IGNORECASE | regex.VERBOSE)


_MENTION = rf"{MENTION_MASK}++"
_NOT = r"(?:not|never|cannot|[a-z]{0,6}n['\u2019]t|(?:does|did|is|was)nt)"
_NO = r"(?-i:[Nn]o)"  # "NO" is nitric oxide.
_MODAL = r"(?:(?-i:may)|might)"  # "May" is a month or a name.
_ADVERB = r"(?:(?:[a-z]{3,20}ly|yet|still|also|well)_)?"
_COPULA = r"(?:is|are|was|were|be|been|remains?|remained|seems?|appears?)"
_AUXILIARY = _join_terms("is are was were has have had does did can will")
_PREPOSITION = _join_terms("for to in on at by with from as")
_FINITE_VERB = rf"(?:{_AUXILIARY}|(?-i:[a-z]{{2,20}}(?:ed|[^sui\W]s))\b)"
_CERTAINTY = r"(?:clear|certain|known|sure|established|proven|confirmed|understood)"

# Each is a pseudo-trigger: it contains a trigger, and leaves the statement asserted.
_PSEUDO_TERMS = rf"""
    {_NOT}_(?:only|just|merely|simply|solely|least|surprising(?:ly)?|to_mention|limited_to)
    {_NOT}_(?:uncommon|unusual|unlike|long_(?:after|before|ago)|far_from|fail(?:s|ed)?_to)
    {_NOT}_(?:be_)?(?:as|so)_\w+_as {_NOT}_(?:be_)?denied (?:or|if)_not {_NOT}_the_(?:only|first)
    (?:{_NO}|not)_(?:doubt|wonder|matter|surprise|question|less|fewer|more_than|\w+er_than)
    {_NO}_(?:secret|worse) {_NOT}_(?:forget|dispute|deny)
    (?:{_NO}|without)_(?:a_)?(?:doubt|exception) {_NO}(?=\s*+\.?\s*+\d) none_other second_to_none
    nothing_(?:but|less|more) with_(?:or|and)_without (?:as|even)_if
    (?:perhaps|probably|arguably)_(?:the_(?:most|only|\w+est)|best) the_suggested
"""
_HEDGE_TERMS = rf"""
    {_MODAL}(?:_or_{_MODAL})?(?:_not)? (?:could|would)(?!\s*+n['\u2019o]t|_never)
    {_NOT}_{_ADVERB}(?:be_)?(?:rule_out|exclude) {_NOT}_(?:necessarily|always)
    {_NOT}_{_ADVERB}(?:clear|certain|sure) unclear uncertain unconfirmed unproven
    whether(?:_or_not)? if unless assuming suppos(?:e|ing|edly|ed_to)
    possibl[ey](?<!(?:as|it|made|makes?)_possible) probabl[ey] (?:un)?likely perhaps maybe
    potential(?:ly)? presum(?:ably|ed?) apparently allege(?:d|s|dly)? reportedly purported(?:ly)?
    putative(?:ly)? arguably conceivably rumou?r(?:s|ed)? suspect(?:ed|s?_that)
    suggest(?:s|ed|ing|ive)? hypothesi[sz]e[sd]? hypothesis_that speculat(?:e[sd]?|ion)
    postulate[sd]? conjecture[sd]? possibility claim(?:s|ed)?_(?:that|to) doubts? accuse[sd]?
    (?:appear|seem)(?:s|ed)?_(?:to|that) (?:believe[sd]?|thinks?) (?:thought|said|expected)_to
    (?:plan|intend|hope|expect)(?:s|n?ed|n?ing)?_to considering future_work tentatively
    suspicious_for in_talks proposed_as
"""
_NEGATION_TERMS = rf"""
    {_NO}_(?:\w+_)?(?:evidence|data|study|studies)_(?:to_|that_)?suggests? {_NO}_plans?_to
    {_NOT}(?:_(?:appear|seem|believe|think|suggest|plan|intend|expect|thought|expected))?
    {_NO} none nobody no-one nothing nowhere neither nor
    (?:fail(?:s|ed|ing)?|unable|refus(?:e[sd]?|ing)|declined|yet)_to den(?:y|ies|ied|ying)
    lack(?:s|ed|ing) lack(?!_of) (?:rule[sd]|ruling)_out negative_for incapable_of
    (?:unrelated|unsuitable|ineffective|inapplicable|useless) (?:false|untrue|myth)_that
    unaffected hardly
"""
# Each excludes only the noun phrase after it: "A rather than B is used for C".
_EXCLUSION_TERMS = rf"""
    without instead_of rather_than except(?:_for)? excluding (?:free|devoid)_of with_{_NO}
    (?:(?:but|and)_|(?<=[,(]\s?))not(?!_only)(?:_{_PREPOSITION})?
"""
_CONFIRMATION = _join_terms("""
    found observed seen detected shown demonstrated supported studied tried attempted tested
    reported significant replicated made performed possible
""")
_BACKWARD_NEGATION_TERMS = rf"""
    (?:(?:is|are|was|were|has|have|had|could|can)\s*+)?{_NOT}_{_ADVERB}(?:been_|be_)?{_CONFIRMATION}
    {_COPULA}_{_ADVERB}(?:ruled_out|refuted|disproved|disproven|denied|false|untrue)
"""
_UNCERTAINTY = _join_terms("""
    unclear unknown uncertain unproven unconfirmed controversial disputed debated doubtful possible
    speculative suspected suggested hypothesi[sz]ed (?:un)?likely planned under_investigation
""")
_BACKWARD_HEDGE_TERMS = rf"""
    {_COPULA}_{_ADVERB}(?:{_UNCERTAINTY}|not_{_ADVERB}{_CERTAINTY})
    (?:remains?|yet)_to_be_\w+ {_NOT}_be_(?:ruled_out|excluded)
"""
# A backward trigger ends its clause. Otherwise its words are forward triggers.
_CLAUSE_END = r"(?=\s*+(?:[.,;:!)]|$|(?:but|and|yet|so\s++far)\b))"

# The name of the matching group is the trigger's category. Earlier groups take precedence.
TRIGGER = _compile_pattern(rf"""
    (?<![\w-]) (?=[a-z]) (?:
        (?P<pseudo>{_join_terms(_PSEUDO_TERMS)})
      | (?P<backward_hedge>{_join_terms(_BACKWARD_HEDGE_TERMS)}){_CLAUSE_END}
      | (?P<backward_negation>{_join_terms(_BACKWARD_NEGATION_TERMS)}){_CLAUSE_END}
      | (?P<hedge>{_join_terms(_HEDGE_TERMS)})
      | (?P<exclusion>{_join_terms(_EXCLUSION_TERMS)})
      | (?P<negation>{_join_terms(_NEGATION_TERMS)})
    )
""")

_CONJUNCTION = _join_terms("""
    but however although though whereas while because since so(?!_far) therefore thus hence despite
    when where which who whom whose until unlike instead after before
""")
_LIST_ITEM = rf"(?:(?:the|an?)\s++)?(?:[\w-]++\s++)?{_MENTION}\s*+"
_CONJUNCT = rf"\s*+{_LIST_ITEM}(?!{_FINITE_VERB})"
_CLAUSE_BOUNDARY = rf"""
    [;:\u2014] | \s[-–]{{1,2}}\s | {_CONJUNCTION}
  | ,(?!\d) (?!\s*+(?:{_LIST_ITEM},\s*+){{0,8}}(?:{_LIST_ITEM})?(?:or|nor|and(?={_CONJUNCT}))\b)
            (?!\s*+(?:\w++\s*+,\s*+){{0,8}}(?:\w++\s++)?or\b)
"""
# The end of a forward scope. A parenthesis that opens inside the scope is skipped.
FORWARD_TERMINATION = _compile_pattern(rf"""
    \([^()]*+\)(*SKIP)(*FAIL) | \) | {_CLAUSE_BOUNDARY}
  | \band\b(?!{_CONJUNCT}) | \bthat\s++{_FINITE_VERB}
""")
# The start of a backward scope, searched from the trigger to the left.
BACKWARD_TERMINATION = _compile_pattern(rf"(?r)(?:{_CLAUSE_BOUNDARY} | \band\s+(?:an?|the)\s+\w)")
NOUN_PHRASE_END = _compile_pattern(
    rf"{_AUXILIARY} | {_PREPOSITION} | (?<={MENTION_MASK})\s++"
    rf"(?!or\b|and\b)\w"
)
# A trigger after this is in a relative clause, which the main clause's verb ends.
RELATIVE_CLAUSE_START = _compile_pattern(r"(?<=\b(?:that|which|who)\s++(?:[a-z]++\s*+)?)")
MAIN_VERB = _compile_pattern(rf"{_AUXILIARY} | (?<={MENTION_MASK}\s++)[a-z]++(?<=ed)")
# It interrupts a clause directly after a trigger: "did not, however, use".
INTERJECTION = _compile_pattern(r"\s*+,[\w\s]{1,30},|\s++(?:however|therefore|thus)\b")
# The text between two mentions of one noun phrase, whose relation no outer trigger affects.
APPOSITION = _compile_pattern(rf"""
    \s*+ (?: ['\u2019]s? | [-,(] | -LRB- )? \s*+
    (?: of\s++ | (?-i:[A-Z][a-z]++\.?\s++) | (?:rather\s++than|instead\s++of|but\s++not)\s++
      | (?:such\s++as|including|like|called|named|based|e\.g\.,?|i\.e\.,?) [\s{MENTION_MASK},]*+
        (?:(?:and|or)\s++)? )?
    (?:(?:the|an?)\s++)?
""")
ANAPHOR = _compile_pattern(_join_terms("it they he she them him her its their his this these"))
# Evidence of English: frequent words, and triggers, that are rare in other languages. Portuguese
# "no", German "Not", Tagalog "may" and French "possible" are not evidence.
ENGLISH_WORD = _compile_pattern(
    _join_terms(rf"""
    the of and to for with from by on at that this it we they is are was were be been have had does
    did can could would might than after between without whether neither nobody never cannot
    (?-i:not) [a-z]*n['\u2019]t [a-z]{{3,20}}ly (?<={MENTION_MASK}\s)may lack(?:s|ed) suggests
    (?:has|shows|showed|found|needs|uses|requires|contains|causes)_no no_longer
    believes? denie[sd] will
    """)
)
