"""The everyday words that the offline model knows. All are in lower case, without accents or apostrophes."""

# Each line has a subject, its other English names / its Spanish names, and then the words that imply it.
# An underscore joins the words of a phrase. A hyphen stands for the endings of a Spanish verb.
_SUBJECTS = """
name: named called call calls who_am_i who_i_am who_i_was who_im talking_to speaking_to talking_with speaking_with chatting_with who_this_is who_is_this address_me nickname go_by introduce introduced remember_me know_me who_you_are_talking whos_this who_is_talking who_is_speaking / nombre llamo llama llamas llaman llamaba llamar llamarme llamame llamaras llames dicen apodo quien_soy quien_era_yo con_quien_habla con_quien_hablas con_quien_estas quien_te_habla quien_te_escribe presente acuerdas_de_mi me_conoces nombres quien_habla con_quien_hablo quien_te_esta quien_te_dije llamaban llamamos bautizamos : pusimos puse
surname: last_name family_name lastname / apellido apellidaba :
username: user_name handle login gamertag nick my_user / nombre_de_usuario usuario mi_user :
age: old / edad anos anitos que_tan_viejo que_tan_vieja : aged turned turning turn cumpli teenager
birthday: bday birthdate birth born dob / cumpleanos cumple cumplo cumplo_anos naci nacimiento nacido nacida :
live: lives living city town village country hometown based located location where_am_i where_im where_i_am where_i_come where_do_i_come state neighborhood nationality reside where_was_i_born where_i_was_born birthplace grow_up whereabouts province region / vivo vive vivimos vivia ciudad pueblo pais barrio resido de_donde nacionalidad viv- resid- radic- donde_naci creci localidad provincia municipio colonia comuna origen ubicacion natal : moved im_from am_from come_from im_in grew_up address mude mudar mudamos mudado soy_de vengo_de mexicano mexicana argentino colombiano colombiana chileno chilena peruano peruana espanola canadian american british irish australian moving i_stay_in home_is im_french im_german im_italian im_spanish im_english im_polish im_japanese im_chinese scottish welsh indian mexican brazilian nigerian dutch filipino soy_espanol soy_frances soy_italiano soy_aleman somos_de venezolano ecuatoriano boliviano uruguayo paraguayo cubano dominicano guatemalteco hondureno salvadoreno nicaraguense costarricense panameno puertorriqueno boricua brasileno madrileno andaluz andaluza gallego asturiano valenciano sevillano canario vasco porteno cordobes chilango limeno bogotano tico originario
address: / direccion domicilio : street avenue road calle avenida
zip: zipcode postcode zip_code postal_code / codigo_postal cp :
work: job profession occupation career employer company for_a_living what_do_i_do what_i_do works worked working jobs employed workplace earn_a_living / trabajo trabaja trabajaba dedico dedicaba profesion oficio ocupacion empresa chamba chambeo laburo trabaj- dedic- labur- chambe- curr- empleo pega gano_la_vida ganarme_la_vida ganaba_la_vida de_que_vivo : teach nurse teacher doctor engineer developer dev programmer designer lawyer chef cook driver student accountant manager analyst scientist plumber electrician mechanic barista cashier artist writer pilot firefighter architect enfermera enfermero maestra maestro profe profesor profesora medico medica doctora ingeniero ingeniera programador programadora desarrollador desarrolladora abogado abogada contador contadora cocinero cocinera estudiante disenador disenadora arquitecto arquitecta electricista mecanico taxista panadero retired unemployed freelance freelancer intern internship shift waiter waitress bartender baker butcher carpenter vet paramedic surgeon pharmacist therapist midwife librarian journalist photographer consultant receptionist secretary assistant salesman sales marketing accounting police soldier farmer cleaner hairdresser barber builder technician professor tutor actor actress coach clerk nanny trucker welder jubilado pensionado desempleado autonomo becario vendo vendedor vendedora camarero mesero mozo cajero chofer conductor conductora repartidor repartidora albanil plomero fontanero carpintero peluquero policia bombero militar docente educador psicologo veterinario farmaceutico fisio fisioterapeuta nutricionista periodista fotografo traductor traductora administrativo contable comercial comerciante gerente funcionario informatico tecnico auxiliar dependiente secretario recepcionista agricultor piloto azafata actriz empresario ama_de_casa doy_clases soy_dentista
study: studying studies major majoring degree learning learn school college university uni studied course subject / estudio estudiando estudiaba carrera aprendiendo aprender universidad escuela facultad estudi- aprend- cursando curso licenciatura materia asignatura colegio instituto gradue facu : student estudiante graduated phd masters bachelors semester semestre maestria master grado bachillerato prepa unam uba ucla mit harvard oxford
email: mail e_mail gmail email_address / correo correo_electronico :
phone: telephone mobile cell cellphone smartphone / telefono movil celular cel celu tel whatsapp fono wasap : iphone android samsung pixel xiaomi motorola my_number mi_numero_es huawei galaxy redmi oneplus nokia
computer: laptop pc os operating_system distro / computadora compu ordenador portatil notebook sistema_operativo lap : macbook mac thinkpad dell lenovo chromebook windows linux ubuntu hp asus acer surface debian fedora macos imac
order: ordered purchase buy bought / pedido orden compra compre pedi compraba comprado encargue encargo :
password: passcode pin / contrasena clave :
budget: spend money afford / presupuesto plata dinero gastar lana : dollars bucks euros pesos
color: colour / colores : red blue green yellow purple orange pink black white grey gray brown teal turquoise violet rojo roja azul verde amarillo morado violeta lila naranja rosa rosado negro blanco gris turquesa celeste navy maroon beige gold silver cyan magenta indigo lavender crimson marron dorado plateado fucsia granate purpura anaranjado guinda
food: eat eating meal dish snack dinner lunch breakfast cuisine foods supper dessert treat / comida comer plato platillo cena cene comi almuerzo desayuno desayune cen- almuerz- almorz- almorce desayun- meriend- merend- comia comido comiendo postre antojo : ate pizza sushi pasta tacos burger lasagna ramen curry chocolate cheese rice chicken fish steak mushrooms onions olives broccoli noodles soup salad burrito pancakes spaghetti cake cookies fries eggs toast sopa ensalada tortilla pozole mole tamales enchiladas milanesa lentejas huevos cilantro tomatoes peanuts cebolla queso arroz pollo pescado paella ceviche empanadas arepas asado hamburguesa lasana brocoli tomate taco nachos quesadilla hamburger sandwich fruit bacon beans potatoes chips wings ribs bbq barbecue dumplings pho biryani kebab falafel hummus risotto gnocchi ravioli pie cheesecake brownies donuts waffles cereal oatmeal porridge bagel bread salmon tuna shrimp seafood beef pork lamb sausage spinach carrots pickles avocado garlic tofu thai ice_cream tiramisu candy popcorn mac_and_cheese chilaquiles pupusas croquetas gazpacho cocido fabada jamon chorizo pulpo marisco gambas camarones atun frijoles garbanzos patatas papas_fritas espaguetis macarrones fideos noquis ravioles tallarines lomo churrasco parrillada sancocho ajiaco bandeja_paisa mondongo tostadas torta tarta pastel flan churros galletas alfajores dulce_de_leche helado pan cereales avena aguacate palta espinacas aceitunas champinones verduras higado birria carnitas gorditas tequenos cachapas hallacas baleadas gallo_pinto mofongo choripan bocadillo albondigas
diet: dietary eat_meat meat vegetarian vegan / dieta como_carne carne vegetariano vegetariana vegano vegana regimen : pescatarian gluten keto celiaco celiaca halal kosher celiac coeliac lactose lactosa
allergy: allergic allergies intolerant cant_i_eat cant_eat cannot_eat can_i_not_eat intolerance cant_i_drink cant_i_have / alergia alergico alergica intolerante no_puedo_comer alergias intolerancia me_hace_dano me_hace_mal me_cae_mal no_puedo_tomar no_puedo_beber : celiac coeliac celiaco lactose lactosa
drink: beverage drinking / bebida beber tomar tomo bebo bebia trago refresco : coffee tea beer wine juice latte cafe el_te mate cerveza vino jugo coke cola pepsi soda lemonade water milk smoothie matcha chai whiskey gin vodka rum cider coca agua leche zumo limonada horchata gaseosa tequila ron fernet pisco mojito chela birra batido
coffee: / cafe : latte espresso cappuccino americano flat_white mocha cortado
flavor: flavour / sabor : ice_cream helado vanilla vainilla
fruit: / fruta : apple banana mango strawberries manzana platano fresa sandia apples grapes peach pear pineapple watermelon cherries melon strawberry blueberries pina uvas durazno melocoton pera cereza frutilla papaya maracuya
animal: / : pet mascota dog cat perro gato
pet: breed / mascota raza mascotas : dog puppy cat kitten hamster rabbit bunny parrot goldfish turtle horse snake lizard guinea_pig perro perra perrito perrita cachorro gato gata gatito gatita michi conejo loro tortuga pez caballo bird fish_tank budgie canary ferret gecko tortoise pony rat pajaro periquito cotorro cobaya cuy huron iguana erizo peces tortuguita
dog: puppy pup doggo / perro perra perrito perrita cachorro lomito : labrador beagle poodle retriever husky corgi lab pug bulldog terrier collie shepherd dachshund spaniel chihuahua pitbull golden caniche pastor_aleman galgo salchicha
cat: kitten kitty / gato gata gatito gatita michi minino : siamese tabby siames
child: children kid son daughter boy girl baby kids toddler / hijo hija nene nena nino nina bebe peque chamaco crio :
partner: wife husband spouse girlfriend boyfriend gf bf married fiance fiancee hubby / esposa esposo marido mujer novia novio pareja casado casada pololo polola prometido prometida enamorado enamorada :
mother: mom mum mommy mummy / madre mama mami vieja :
father: dad daddy / padre papa papi viejo :
sibling: / : brother sister hermano hermana
brother: bro / hermano :
sister: sis / hermana :
friend: bestie bff buddy / amigo amiga :
boss: manager supervisor / jefe jefa :
car: drive vehicle drives driving drove / coche carro auto manejo conduzco manej- conduc- vehiculo troca : toyota honda ford tesla nissan chevy chevrolet bmw audi volkswagen vw kia hyundai mazda subaru fiat renault peugeot jeep truck camioneta civic corolla camry prius mustang volvo skoda mercedes lexus dodge suzuki mitsubishi porsche vauxhall opel citroen dacia un_seat tsuru jetta aveo clio corsa vocho suv pickup furgoneta
movie: film movies / pelicula peli filme cine : star_wars harry_potter lord_of_the_rings titanic matrix inception interstellar shrek avatar avengers toy_story el_padrino godfather
series: tv tv_show watching anime sitcom what_show which_show favorite_show / serie viendo telenovela : netflix breaking_bad stranger_things the_office game_of_thrones simpsons naruto one_piece
book: novel reading author / libro novela leyendo leer leia leido lei autor autora escritor_favorito :
music: band singer artist song listen genre listening musician rapper album / musica banda grupo cantante artista cancion escucho escuch- musical rola disco : jazz rock pop rap metal salsa reggaeton cumbia hip_hop techno blues punk indie kpop k_pop classical reggae edm bachata trap flamenco tango merengue vallenato corridos regueton taylor_swift beatles beyonce adele drake coldplay metallica nirvana queen bts eminem rihanna radiohead billie_eilish ed_sheeran bad_bunny shakira karol_g rosalia soda_stereo juanes luis_miguel peso_pluma
team: support root club supporter cheer / equipo cuadro hincha le_voy hincho le_vas : fan arsenal chelsea liverpool tottenham spurs man_utd manchester_united lakers celtics yankees cowboys packers real_madrid barca del_barcelona del_madrid atleti atletico betis de_boca de_river chivas pumas cruz_azul colo_colo penarol
sport: exercise workout / deporte practico practic- entren- ejercicio : football soccer tennis basketball baseball volleyball golf hockey rugby swim swimming running futbol tenis basquet baloncesto voley natacion padel jog jogging cycling climbing boxing karate judo yoga pilates crossfit gym surf surfing ski skiing skating cricket badminton softball netball rowing nadar correr corro ciclismo bici escalada boxeo taekwondo gimnasio atletismo beisbol voleibol balonmano basket basquetbol futsal fut patinaje esqui zumba pesas i_run
instrument: / instrumento toco toc- : guitar piano violin drums bass flute cello ukulele saxophone sax trumpet clarinet ukelele trompeta guitarra bateria flauta keyboard viola harp banjo trombone harmonica oboe guitarist drummer pianist teclado saxo saxofon acordeon clarinete chelo violonchelo arpa armonica el_bajo guitarrista pianista baterista in_a_band en_una_banda en_un_grupo
hobby: hobbies fun free_time spare_time pastime interests / pasatiempo aficion tiempo_libre ratos_libres rato_libre hobbie hobi aficiones : enjoy hiking knitting painting chess gardening baking pintar bailar tejer ajedrez senderismo knit crochet sewing drawing draw paint cooking fishing camping dancing photography pottery puzzles woodworking birdwatching collect singing dibujar dibujo cocinar coser cantar pescar acampar fotografia ceramica jardineria manualidades colecciono ganchillo pinto tejo bailo
language: speak speaks fluent mother_tongue / idioma lengua lenguaje hablo hablamos hablar hablaba domino : english spanish french german italian japanese portuguese python java javascript rust ingles espanol frances aleman italiano japones portugues bilingual chinese mandarin korean russian arabic hindi polish turkish greek swedish urdu tagalog typescript kotlin php ruby sql chino coreano ruso arabe catalan euskera quechua guarani nahuatl
trip: travel traveling travelling vacation holiday going flying headed visiting destination holidays visit / viaje viajo viajar vacaciones me_voy adonde a_donde viaj- quiero_ir visitar destino vacacionar : flight vuelo
appointment: appt / cita turno : dentist dentista
flight: fly plane / vuelo avion :
deadline: due / entrega plazo :
exam: / examen parcial :
game: videogame gaming video_game / videojuego juego_favorito juego_preferido que_juego jugando videojuegos : minecraft fortnite zelda chess ajedrez roblox fifa valorant overwatch pokemon mario_kart sims skyrim tetris gta elden_ring stardew league_of_legends call_of_duty free_fire al_lol catan
home: house apartment / casa piso departamento depa :
height: tall how_tall / altura estatura mido medir que_tan_alto que_tan_alta : cm ft foot feet
weight: weigh weighed / peso pesaba pesar : kg kilos lbs
size: shoe / talla talle calzo calzaba calzado zapato de_pie :
sign: zodiac star_sign horoscope / signo horoscopo zodiaco zodiacal : aries taurus tauro gemini geminis virgo libra scorpio escorpio sagittarius sagitario capricorn capricornio aquarius acuario pisces piscis a_leo a_cancer soy_leo soy_cancer
season: / estacion : summer winter spring autumn verano invierno primavera otono
fear: afraid scared phobia terrified frightened scares / miedo fobia asusta temo panico terror aterra :
device: gadget tablet console / dispositivo aparato consola : phone computer ipad kindle xbox playstation ps4 ps5 nintendo
booking: reservation booked / reserva reservacion reserve :
room: / habitacion cuarto :
plate: license_plate number_plate / matricula placa patente :
salary: earn wage income / sueldo salario gano cobro :
grandmother: grandma granny nana / abuela abuelita :
grandfather: grandpa grandad / abuelo abuelito :
playing: what_do_i_play what_i_play / a_que_juego : play juego game
word: / palabra :
note: to_remember / pedi_que que_recordaras que_recuerdes que_guardaras : remember recuerda acuerdate anota guarda apunta
wake: get_up waking / levanto levantaba despierto despertaba madrugo :
sleep: bed bedtime / duermo dormia dormir acuesto :
wedding: getting_married / boda me_caso casamiento :
blood: / sangre grupo_sanguineo :
weekend: / finde fin_de_semana fines_de_semana :
dislike: hate dont_like dont_i_like not_like cant_stand cant_i_stand / odio detesto no_me_gusta no_me_gustan no_soporto odi- detest- :
like: love favorite favourite prefer liked loved adore obsessed fond / gusta gustan gustaba encanta encantan favorito favorita preferido preferida prefiero amo gustaban encantaba flipa flipan mola molan fascina fascinan apasiona adoro chifla preferia : always usually siempre fan support hincha le_voy enjoy play juego escucho listen best mejor
number: id code reference / numero codigo referencia :
"""  # noqa: E501


def _words(text: str) -> set[str]:
    return set(text.split())


def _forms(word: str) -> list[str]:
    endings = (
        "o",
        "a",
        "as",
        "e",
        "amos",
        "imos",
        "ar",
        "er",
        "ir",
        "aba",
        "ia",
        "ando",
        "iendo",
        "ado",
        "ido",
    )
    return [word[:-1] + ending for ending in endings] if word.endswith("-") else [word]


NAMES: dict[str, str] = {}  # the subject that a word names
IMPLIED: dict[str, set[str]] = {}  # the subjects that a word implies
SPANISH = _words("""
el la los las de del que mi mis es era por y hola soy en un una cual cuales como donde cuando quien cuanto
cuanta cuantos cuantas te tu se le lo al con para tengo tenia tiene dije dime di decime dices sabes sabe
acuerdas acordas recuerdas recuerdame repite puedes estoy ahora yo porfa adivina saludame dame das tienes oye
gracias adios buenas buenos
""")
ENGLISH = _words("""
the my is i what and to of you hi it im am do did where when who how which was tell say please
""")
for _line in _SUBJECTS.strip().splitlines():
    _subject, _names, _cues = _line.split(":")
    _english, _, _written = _names.partition("/")
    _spanish = [form for word in _written.split() for form in _forms(word)]
    NAMES |= dict.fromkeys([_subject, *_english.split(), *_spanish], _subject)
    SPANISH.update(_spanish)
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
        me=m te=t tambien=tb,tmb verdad=vdd cuantos=cuants,qantos remember=rmb,rember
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
ahorita ahi aca alla hoy ayer anoche recien apenas anteriormente arriba inicio mismo exactamente igual tambien
otro das pasas pase contado mencionado conoces cachai acordai acordabas recordabas
dirias dar darme indica indicame confirma confirmame cuentame avisame ayudame entonce osea wey
de_quien_soy vengo completo mio exacto sabrias serias capaz indicar confirmar decias usual normally
fyi anymore other today yesterday previously actual situation pick picked chose choose gonna wanna
cierto gusto apuesto seguro perdon disculpa va voy prueba memoria
""")

# After "qué", these make an exclamation, not a question.
EXCLAMATIONS = _words("""
bien mal bueno buena pena lastima rabia suerte morro cara lio asco horror susto desastre verguenza alegria raro
guay chido chevere lindo bonito genial gusto fastidio pesado rapido lento caro va
""")

# After "I am" or "soy", these are not names.
STATES = _words("""
fine ok good great happy sad hungry sick ill busy late lost ready home single alone new back done free cold
hot lazy shy short left right beginner feliz nuevo nueva alto alta bajo baja zurdo zurda soltero soltera
principiante novato novata timido timida diabetic diabetico diabetica tired bored scared sleepy lonely angry
cansado cansada aburrido aburrida rubio rubia moreno morena pelirrojo pelirroja gordo flaco joven mayor
divorciado divorciada viudo viuda hombre chico chica daltonico asmatico miope malo mala soon
""")
