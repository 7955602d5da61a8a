"""The alphabets and word lists that patterns draw from. A repeated entry is drawn more often."""

import random
import string

_ENGLISH = """
about account action active advance agent air album alpha amber anchor angel animal answer apple arch area
arrow art atlas audio auto autumn baby back badge bake balance ball band bank base basket beach bear beauty
berry best better bike bird black blade block bloom blue board boat body bold book boost border bottle brain
branch brand bread bridge bright brook brown budget build business butter cabin cable camera camp candle
canvas capital carbon card care career carry castle cedar center chain chair chance channel charge chart cheap
cherry chess child choice circle city class clean clear clever cliff climb clinic clock club coach coast
coffee coin college color comet comfort common compass cook copper coral corner cotton country county course
craft cream credit creek crest crowd crown crystal culture current cycle daily dance dawn deal deep delta
dental desert design diamond digital dinner direct doctor dollar door dragon dream drink drive eagle early
earth east easy echo economy electric element elite ember empire energy engine estate ever expert express
fabric factory fair falcon family farm fashion fast father feather field film finance fire first fish fitness
flame flash fleet flight floor flower focus food foot forest forge fortune forward fresh friend frost fruit
future galaxy game garden gate gear gentle giant gift glass global gold good grain grand granite grape grass
great green ground group grove growth guard guide guitar hammer happy harbor harvest haven hawk health heart
heavy herald hero high hill history holiday honey hope horizon horse hotel house human hunter idea impact
insight iron island ivory jacket jewel journal journey jungle just keen kind king kitchen knight ladder lake
land lantern large laser leader leaf learn legal lemon letter level liberty life light lime line lion liquid
little living local logic long lotus love lucky lunar machine magic magnet maker maple marble marine market
master matter meadow medical melody memory metal metro middle mind mint mirror modern money monkey moon
morning mother motion motor mountain movie museum music nation native nature nest never next night noble north
novel number ocean olive omega open orange orbit orchard outdoor oxygen pacific paint palace panda paper park
party path peak pearl pencil people pepper perfect phone piano picture pilot pine pioneer place planet plant
plaza pocket point polar power press price prime prism project proud pulse pure purple puzzle quality quartz
queen quest quick quiet rabbit radio rain rapid raven ready real recipe record rental rest review ridge right
rise river road robot rock rocket room rose round royal ruby safe sage sail salt sand scale school science
scout season second secret seed sense seven shadow sharp shell shield shine shore sight signal silk silver
simple sister smart snow soft solar solid sound source south space spark speed spirit sport spring square
stack stage star station steel stone storm story street strong studio style sugar summer summit sunny super
supply sweet swift table talent teach theory thunder ticket tiger timber time today total tour tower town
trade trail train travel tree trend tribe true trust turtle twin union unique urban valley value vector velvet
venture village vintage violet vision vital voice voyage walk wallet watch water wave wealth weather west
wheel white wild willow wind window winter wise wolf wonder wood work world yard yellow young zebra zenith
"""
_SHORT = """
ace act add age aid aim air ant ape arc arm art ash ask bad bag bar bat bay bed bee bet big bin bit box boy
bud bug bus buy cab can cap car cat cow cry cub cup cut dad day den dew dig dim dog dot dry due ear eat egg
elf elk elm end era eye fan far fat fee few fig fin fit fix fly fog fox fun fur gap gas gem get gum guy gym
ham hat hay hen hip hit hop hot how hub hut ice ink inn ivy jam jar jaw jet job joy key kid kit lab lap law
leg let lid lip log lot low mad man map mat mix mud mug nap net new nod not now nut oak oar odd off oil old
one out owl own pad pan paw pay pea pen pet pie pig pin pit pot pub ram rat raw red rib rim rod row rug run
sad saw say sea see set shy sip sit six ski sky son spy sum sun tab tag tan tap tax tea ten tie tin tip toe
top toy try tub two urn use van vet war wax way web wet who why wig win yak yes yet zip zoo
"""
# The first line holds the host names that most domains have.
_HOSTS = """
www api cdn static img mail app assets media m login images js s i c a t ads secure
access account accounts ad admin adserver adservice affiliate agent alerts analytics android apigw apis
appliance apps archive attribution auth autoconfig autodiscover avatars b backend backup banner beacon beta
bid bidder billing blob blog bootstrap broker browser bucket cache calendar campaign captcha careers cart
catalog certs chat checkin checkout citrix client clients click cloud cluster cm cms collect collector comet
community compute conf config connect connectivity connector consent console contacts content control core
cpanel crash crl crm cs css customer d dashboard data db delivery demo desktop developer device devices
diagnostics directory discovery dispatch display dl dmp dns docs download downloads dsp e ecs edge elastic
email embed endpoint engage enroll enterprise erp event events exchange experiments export external extranet
feed feedback feeds files firewall fonts forms forum frontdoor frontend ftp functions g gateway geo geoip git
go graph graphql gslb gw health heartbeat help helpdesk hls home hooks host hub iam icons id identity idp
idsync imap inbound index info ingest ingress insights instance integration internal intranet inventory ios
iot jira jobs kafka lab landing lb ldap library license link links live loader location log logger logging
logs maps marketing match measure meet member messaging metadata metrics mirror mobile monitor mqtt mx my nat
news node notifications notify ntp oauth ocsp office online ops orders origin outbound owa p pages partner
partners pay payments personalize photos ping pixel platform play player plugins policy pool pop portal prebid
presence preview print privacy probe profile provisioning proxy public publisher push px queue r realtime
recommend redirect register registry relay remote repo report reporting reports resolver resources router rtb
rtc rum sandbox scheduler scripts sdk search security segment server service services session settings sftp
share shop signin sip site smetrics smtp social socket speedtest ssl sso ssp stat stats status storage store
stream streaming support survey svc sync syndication tag tags targeting telemetry thumbs token tools trace
track tracker tracking traffic translate trk update updates upload user users usersync v vault video videos
vod voip vpn w web webapi webmail websocket widget widgets wifi wiki worker workspace ws wss x
"""
_STAGES = "prod prod prod prd production live stg stage staging dev test qa uat int ext pub beta v1 v2 v3"
_PLACES = """
ams arn atl bcn bne bog bom bos bru bud cdg cph del den dfw dub dus ewr eze fra gru hel hkg iad icn jfk jnb
kix lax lga lhr lis mad mel mia mrs muc mxp nrt ord osl otp pdx phx prg scl sea sfo sin sjc sof syd tpe vie
waw yul yyz zrh
"""
_SUFFIXES = (
    "com " * 24 + "net net net net org org org io io de de ru fr nl it pl cz es se ch ca in cn jp eu tv me "
    "co info biz app dev xyz edu gov cloud online co.uk com.au com.br co.jp"
)
_ONSETS = "b c d f g h j k l m n p r s t v w z b d k l m n r s t br ch cl dr fl gr kr pl pr sh sk st tr x zh"
_VOWELS = "a e i o u a e i o a e i o y ai ea ia io ou"


def _coin(rng: random.Random) -> str:
    """A word of no language, as many brands and products are."""
    ending = rng.choice(["", "", "", "n", "r", "s", "x", "l", "t", "k", "m", "ng", "fy", "ly", "q"])
    return "".join(rng.choices(SYLLABLES, k=rng.choice([1, 2, 2, 2, 3]))) + ending


def _abbreviate(rng: random.Random) -> str:
    """Initials, or a word that has lost its vowels."""
    if rng.random() < 0.6:
        return "".join(word[0] for word in rng.choices(ENGLISH + HOSTS, k=rng.randint(2, 5)))
    word = rng.choice(ENGLISH + HOSTS)
    return word[0] + "".join(letter for letter in word[1:] if letter not in "aeiou")[:4]


def _regions() -> list[str]:
    areas = ["us", "us", "eu", "eu", "ap", "sa", "ca"]
    sides = ["east", "west", "central", "north", "south"]
    spellings = ["{0}-{1}-{2}", "{0}-{1}-{2}", "{0}-{1}{2}", "{1}{0}", "{1}{0}{2}", "{0}{1[0]}{2}", "{0}{2}"]
    found = [s.format(area, side, n) for s in spellings for area in areas for side in sides for n in (1, 2)]
    return found + ["us", "eu", "na", "emea", "apac", "global", "us-east-1", "eu-west-1"] * 15


ENGLISH = _ENGLISH.split()
SHORT = _SHORT.split()
HOSTS = _HOSTS.split()
SYLLABLES = [onset + vowel for onset in _ONSETS.split() for vowel in _VOWELS.split()]

_rng = random.Random(0)
_COINED = [_coin(_rng) for _ in range(1500)]
_INITIALS = [_abbreviate(_rng) for _ in range(1200)]

ALPHABETS = {
    "digit": string.digits,
    "hex": "0123456789abcdef",
    "letter": string.ascii_lowercase,
    "base32": string.ascii_lowercase + "234567",
    "base36": string.digits + string.ascii_lowercase,
    "base62": string.digits + string.ascii_letters,
    "base64": string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/",
    "base64url": string.ascii_uppercase + string.ascii_lowercase + string.digits + "-_",
}

LISTS = (
    {name: list(letters) for name, letters in ALPHABETS.items()}
    | {
        "word": ENGLISH + SHORT,
        "host": HOSTS[:20] * 12 + HOSTS,
        "term": HOSTS * 8 + ENGLISH + _COINED[:500] + _INITIALS,  # any part of a host name
        "brand": (ENGLISH + SHORT) * 2 + _COINED + _INITIALS[:500],
        "initials": _INITIALS,
        "stage": _STAGES.split(),
        "place": _PLACES.split(),
        "region": _regions(),
        "tld": _SUFFIXES.split(),
    }
)
