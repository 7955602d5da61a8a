"""The names and order of the features. docs/detection.md defines each."""

NAME_FEATURES = (
    "length",
    "entropy",
    "subdomains",
    "longest_label",
    "digit_share",
    "vowel_share",
    "hex_share",
    "symbol_share",
    "switch_share",
    "address",
    "bits",
    "bits_per_char",
)
HISTORY_FEATURES = (
    "novelty",
    "fresh_bits",
    "fixed_chars",
    "gap",
    "mean_gap",
    "gap_spread",
    "distinct_names",
    "distinct_share",
    "burst",
    "new_bits",
    "mean_fresh_bits",
    "mean_bits_per_char",
    "mean_length",
    "length_spread",
    "domain_clients",
    "domain_names",
    "domain_new_share",
    "own_share",
)
FEATURES = NAME_FEATURES + HISTORY_FEATURES
BASIC_FEATURES = ("length", "entropy", "subdomains", "gap")  # those of the SEI case study
WIDTH = len(FEATURES)

(
    LENGTH,
    ENTROPY,
    SUBDOMAINS,
    LONGEST_LABEL,
    DIGIT_SHARE,
    VOWEL_SHARE,
    HEX_SHARE,
    SYMBOL_SHARE,
    SWITCH_SHARE,
    ADDRESS,
    BITS,
    BITS_PER_CHAR,
    NOVELTY,
    FRESH_BITS,
    FIXED_CHARS,
    GAP,
    MEAN_GAP,
    GAP_SPREAD,
    DISTINCT_NAMES,
    DISTINCT_SHARE,
    BURST,
    NEW_BITS,
    MEAN_FRESH_BITS,
    MEAN_BITS_PER_CHAR,
    MEAN_LENGTH,
    LENGTH_SPREAD,
    DOMAIN_CLIENTS,
    DOMAIN_NAMES,
    DOMAIN_NEW_SHARE,
    OWN_SHARE,
) = range(WIDTH)

# Values of NOVELTY: the channel has sent the name before; only other clients have; nobody has.
REPEATED, SHARED, NEW = 0, 1, 2
