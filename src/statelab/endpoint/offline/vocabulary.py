"""The everyday words that the offline model knows. All are in lower case, without accents or apostrophes."""

# Each line has a subject, its other English names / its Spanish names, and then the words that imply it.
# An underscore joins the words of a phrase.
_SUBJECTS = """
name: named called call calls who_am_i who_i_am who_i_was who_im talking_to speaking_to talking_with speaking_with chatting_with who_this_is who_is_this address_me nickname go_by introduce introduced remember_me know_me / nombre llamo llama llamas llaman llamaba llamar llamarme llamame llamaras llames dicen apodo quien_soy quien_era_yo con_quien_habla con_quien_hablas con_quien_estas quien_te_habla quien_te_escribe presente acuerdas_de_mi me_conoces : pusimos puse
surname: last_name family_name lastname / apellido :
username: user_name handle login gamertag nick / nombre_de_usuario usuario :
age: old / edad anos anitos : aged turned turning turn cumpli
birthday: bday birthdate birth born / cumpleanos cumple cumplo cumplo_anos naci nacimiento :
live: lives living city town village country hometown based located location where_am_i where_im where_i_am where_i_come where_do_i_come state neighborhood nationality reside / vivo vive vivimos vivia ciudad pueblo pais barrio resido de_donde nacionalidad : moved im_from am_from come_from im_in grew_up address mude mudar mudamos mudado soy_de vengo_de mexicano mexicana argentino colombiano colombiana chileno chilena peruano peruana espanola canadian american british irish australian
address: / direccion domicilio : street avenue road calle avenida
zip: zipcode postcode zip_code postal_code / codigo_postal cp :
work: job profession occupation career employer company for_a_living what_do_i_do what_i_do / trabajo trabaja trabajaba dedico dedicaba profesion oficio ocupacion empresa chamba chambeo laburo : teach nurse teacher doctor engineer developer dev programmer designer lawyer chef cook driver student accountant manager analyst scientist plumber electrician mechanic barista cashier artist writer pilot firefighter architect enfermera enfermero maestra maestro profe profesor profesora medico medica doctora ingeniero ingeniera programador programadora desarrollador desarrolladora abogado abogada contador contadora cocinero cocinera estudiante disenador disenadora arquitecto arquitecta electricista mecanico taxista panadero
study: studying studies major majoring degree learning learn school college university uni / estudio estudiando estudiaba carrera aprendiendo aprender universidad escuela facultad : student estudiante
email: mail e_mail gmail email_address / correo correo_electronico :
phone: telephone mobile cell cellphone / telefono movil celular cel celu tel whatsapp : iphone android samsung pixel xiaomi motorola my_number mi_numero_es
computer: laptop pc os operating_system / computadora compu ordenador portatil notebook sistema_operativo : macbook mac thinkpad dell lenovo chromebook windows linux ubuntu
order: ordered purchase buy bought / pedido orden compra compre pedi :
password: passcode pin / contrasena clave :
budget: spend money afford / presupuesto plata dinero gastar lana : dollars bucks euros pesos
color: colour / : red blue green yellow purple orange pink black white grey gray brown teal turquoise violet rojo roja azul verde amarillo morado violeta lila naranja rosa rosado negro blanco gris turquesa celeste
food: eat eating meal dish snack dinner lunch breakfast cuisine / comida comer plato platillo cena cene comi almuerzo desayuno desayune : ate pizza sushi pasta tacos burger lasagna ramen curry chocolate cheese rice chicken fish steak mushrooms onions olives broccoli curry noodles soup salad burrito pancakes spaghetti cake cookies fries eggs toast sopa ensalada tortilla pozole mole tamales enchiladas milanesa lentejas huevos cilantro tomatoes peanuts cebolla queso arroz pollo pescado paella ceviche empanadas arepas asado hamburguesa lasana brocoli tomate
diet: dietary eat_meat meat vegetarian vegan / dieta como_carne carne vegetariano vegetariana vegano vegana : pescatarian gluten keto celiaco celiaca
allergy: allergic allergies intolerant cant_i_eat / alergia alergico alergica intolerante no_puedo_comer : cant_eat
drink: / bebida beber tomar tomo : coffee tea beer wine juice latte cafe el_te mate cerveza vino jugo
coffee: / cafe : latte espresso cappuccino americano flat_white mocha cortado
flavor: flavour / sabor : ice_cream helado vanilla vainilla
fruit: / fruta : apple banana mango strawberries manzana platano fresa sandia
animal: / : pet mascota dog cat perro gato
pet: breed / mascota raza : dog puppy cat kitten hamster rabbit bunny parrot goldfish turtle horse snake lizard guinea_pig perro perra perrito perrita cachorro gato gata gatito gatita michi conejo loro tortuga pez caballo
dog: puppy pup doggo / perro perra perrito perrita cachorro : labrador beagle poodle retriever husky corgi
cat: kitten kitty / gato gata gatito gatita michi :
child: children kid son daughter boy girl baby / hijo hija nene nena nino nina bebe peque :
partner: wife husband spouse girlfriend boyfriend gf bf married / esposa esposo marido mujer novia novio pareja casado casada :
mother: mom mum / madre mama :
father: dad / padre papa :
sibling: / : brother sister hermano hermana
brother: bro / hermano :
sister: sis / hermana :
friend: bestie bff buddy / amigo amiga :
boss: manager supervisor / jefe jefa :
car: drive vehicle / coche carro auto manejo conduzco : toyota honda ford tesla nissan chevy chevrolet bmw audi volkswagen vw kia hyundai mazda subaru fiat renault peugeot jeep truck camioneta
movie: film / pelicula peli :
series: tv tv_show watching / serie viendo :
book: novel reading / libro novela leyendo leer :
music: band singer artist song listen genre / musica banda grupo cantante artista cancion escucho : jazz rock pop rap metal salsa reggaeton cumbia
team: support root club / equipo cuadro hincha le_voy : fan
sport: / deporte practico : football soccer tennis basketball baseball volleyball golf hockey rugby swim swimming running futbol tenis basquet baloncesto voley natacion padel
instrument: / instrumento toco : guitar piano violin drums bass flute cello ukulele saxophone sax trumpet clarinet ukelele trompeta guitarra bateria flauta
hobby: hobbies fun free_time spare_time / pasatiempo aficion tiempo_libre : enjoy hiking knitting painting chess gardening baking pintar bailar tejer ajedrez senderismo
language: speak / idioma lengua lenguaje hablo : english spanish french german italian japanese portuguese python java javascript rust ingles espanol frances aleman italiano japones portugues
trip: travel traveling travelling vacation holiday going flying headed visiting destination / viaje viajo viajar vacaciones me_voy adonde a_donde : flight vuelo voy_a
appointment: appt / cita turno : dentist dentista
flight: fly plane / vuelo avion :
deadline: due / entrega plazo :
exam: / examen parcial :
game: videogame / videojuego : minecraft fortnite zelda chess ajedrez
home: house apartment / casa piso departamento depa :
height: tall / altura estatura mido : cm ft foot feet
weight: weigh / peso : kg kilos lbs
size: / talla talle calzo :
sign: zodiac star_sign / signo : aries taurus tauro gemini geminis virgo libra scorpio escorpio sagittarius sagitario capricorn capricornio aquarius acuario pisces piscis
season: / estacion : summer winter spring autumn verano invierno primavera otono
fear: afraid scared phobia terrified / miedo fobia asusta :
dislike: hate dont_like dont_i_like not_like cant_stand cant_i_stand / odio detesto no_me_gusta no_me_gustan no_soporto :
like: love favorite favourite prefer liked / gusta gustan gustaba encanta encantan favorito favorita preferido preferida prefiero amo : always usually siempre fan support hincha le_voy enjoy
number: id code reference / numero codigo referencia :
"""  # noqa: E501


def _words(text: str) -> set[str]:
    return set(text.split())


NAMES: dict[str, str] = {}  # the subject that a word names
IMPLIED: dict[str, set[str]] = {}  # the subjects that a word implies
SPANISH = _words("""
el la los las de del que mi mis es era por y hola soy en un una cual cuales como donde cuando quien cuanto
cuanta cuantos cuantas te tu se le lo al con para tengo tenia tiene dije dime di decime dices sabes sabe
acuerdas acordas recuerdas recuerdame repite puedes estoy ahora yo porfa adivina saludame
""")
ENGLISH = _words("""
the my is i what and to of you hi it im am do did where when who how which was tell say please
""")
for _line in _SUBJECTS.strip().splitlines():
    _subject, _names, _cues = _line.split(":")
    _english, _spanish = _names.split("/")
    NAMES |= dict.fromkeys([_subject, *_english.split(), *_spanish.split()], _subject)
    SPANISH.update(_spanish.split())
    for _cue in _cues.split():
        IMPLIED.setdefault(_cue, set()).add(_subject)

SHORT_FORMS = {
    short: full.replace("_", " ")
    for full, shorts in (
        group.split("=")
        for group in _words("""
        you=u your=ur are=r please=pls,plz what=wat,wut,wht,wot when=wen where=wher
        what_is=whats,wats,wuts,whts where_is=wheres who_is=whos when_is=whens how_is=hows favorite=fav,fave
        name_is=names number=num,nro do_you=dya que=q,k,ke como=cmo,komo cual=cual,kual,cuales,qual
        quien=kien,qn donde=dnd,dond cuando=cdo,qdo porfa=xfa,porfis,xfavor de=d soy=soi hola=ola,holi,wenas
        pay=paid leave=left meet=met lose=lost run=ran send=sent choose=chose spend=spent
        """)
    )
    for short in shorts.split(",")
}

# Words that do not say what a question is about.
FILLERS = _words("""
im ive id youre dont didnt cant wont thats lets let see bet forgot forget forgotten guess repeat give spell
greet back go ahead quick quickly question test testing check wait um uh hmm well yo lol btw tho though bot
dude man hiya sup thx sure wonder wondering curious idea chance happen able should might really exactly right
currently current usually always ever even first once one more time ago moment minute second last beginning
start gave shared wrote typed talk talked talking about asked ask need want get got take kind type sort brand
make model thing day date month year most best own full real if out good morning nice meet new some there
memory prove anyway alright cool thought think doing play playing using wear long again without looking
confirm write catch caught people myself pasame hago recordaras recuerdes acuerdas acordas acuerda acordar
acuerdo recuerda recordas recuerdame recordame recordar recordarme recuerdo sabe saber sabias di dices dice
decis decime digame diga digas dijiste dicho conte comente mencione hable escribi repite repiteme repetis
repetir repites repetime adivina olvidaste olvide olvido olvidado saludame saluda dame podrias podes podria
puedo quiero necesito ver aver ahora todavia aun oye che pues bueno entonces usted tu vos porfa tenia tienes
tal otra vez nuevo rato hace acabo principio tipo marca modelo clase cosa dia fecha mes hora mejor mucho
pregunta rapido buenas buenos buen tardes dias noches jaja eh sera seria estaba juego uso siempre verdad
cierto gusto apuesto seguro perdon disculpa va voy prueba memoria
""")

# After "I am" or "soy", these are not names.
STATES = _words("""
fine ok good great happy sad hungry sick ill busy late lost ready home single alone new back done free cold
hot lazy shy short left right beginner feliz nuevo nueva alto alta bajo baja zurdo zurda soltero soltera
principiante novato novata timido timida diabetic diabetico diabetica tired bored scared sleepy lonely angry
cansado cansada aburrido aburrida
""")
