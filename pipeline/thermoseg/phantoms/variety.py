"""Ways in which real people differ from the plain model, so that a network learns not to count on it."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from thermoseg.phantoms.head import Anatomy
from thermoseg.phantoms.people import Person
from thermoseg.phantoms.skin import STANDARD_FEATURES, Canvas, beard
from thermoseg.phantoms.surfaces import Field, Surface, coordinates, mottle, nodes, ramp, rings, slanted


def draw_varied_person(rng: Generator) -> Person:
    person = Person.draw(rng, plain=rng.random() < 0.16, anatomy=Anatomy.draw(rng))
    person = _with_a_longer_nose(rng, _with_a_yielding_neck(person))
    person = _with_skin_heat(person, person.head.skin.heat + _small_features(rng, person))
    if rng.random() < 0.07:
        return _with_a_bushy_beard(rng, person)
    if rng.random() < 0.4:
        person = _with_a_seamless_jaw(rng, person)
    return _with_a_double_chin(rng, person) if rng.random() < 0.33 else person


def weathered(rng: Generator, person: Person) -> Person:
    """Return the person as after a walk in the cold.

    Each cheek is then one cool patch, which may end well short of the ear.
    """
    skin = person.head.skin
    x, y, z = coordinates(skin.points)
    top, fold, back, softness = rng.uniform((8, 58, -5, 5), (30, 110, 48, 22))
    ragged = rng.uniform(1, 6) * mottle(rng, x.shape, (12, 18))
    inside = np.minimum(np.minimum(y - top, fold - z), np.minimum(z - back, rng.uniform(85, 135) - y))
    patch = ramp(inside + ragged, softness) * (1 + 0.15 * mottle(rng, x.shape, (20, 30)))
    temples = rng.uniform(0, 25) * ramp(top - y, 12) * (np.asarray(skin.face) > 0)
    return _with_skin_heat(person, skin.heat - rng.uniform(12, 55) * patch + temples * ramp(y + 60, 30))


def flushed(rng: Generator, person: Person) -> Person:
    """Return the person as in a warm room, with a face of more even heat.

    The nose hardly shows, and the lips may be the coolest part of the face.
    """
    skin, canvas = person.head.skin, _standard_canvas(person)
    on_face = ramp(np.asarray(skin.face) + 5, 12) * ramp(np.asarray(skin.heat) - 130, 30)
    evenness = np.maximum(rng.uniform(0.2, 0.75), rng.uniform(0.6, 1) * person.head.nose) * on_face
    heat = skin.heat + evenness * (person.head.neck_heat + rng.uniform(-12, 6) - skin.heat)
    heat -= rng.uniform(0, 22) * canvas.spot(0, rng.uniform(54, 72), 22, rng.uniform(3, 9))
    return _with_skin_heat(person, heat)


def reshaped(rng: Generator, person: Person) -> Person:
    """Return the person with the head's proportions changed at random. What is worn on it changes to fit.

    Brow, nose and jaw get other lengths, and the head gets another outline.
    """
    heights = np.array([-300, -110, -50, 0, 40, 80, 120, 300], np.float32)
    gaps = np.diff(heights) * np.exp(rng.normal(0, (0, 0.08, 0.05, 0.05, 0.05, 0.05, 0)))
    gaps[4] += 0.9 * person.head.features.gape  # the jaw drops as the mouth opens
    lowered = np.concatenate([[0], np.cumsum(gaps)])
    widened = 1 + rng.normal(0, (0, 0.04, 0.03, 0.015, 0.025, 0.035, 0.05, 0))
    forward = rng.normal(0, (0, 5, 3, 0, 2, 3, 6, 0))
    askew = rng.normal(0, (0, 2, 1, 0, 1, 1.5, 2.5, 0))
    millimetres = np.arange(-300, 301)
    tables = [
        np.interp(millimetres, heights, values).astype(np.float32)
        for values in (lowered - lowered[3] - heights, widened, forward, askew)
    ]

    def move(points: Field) -> Field:
        x, y, z = coordinates(points)
        rows = np.clip(y + 300.5, 0, 600).astype(np.intp)
        down, wider, nearer, aside = (table[rows] for table in tables)
        return nodes(x * wider + aside, y + down, z + nearer)

    def moved(surface: Surface) -> Surface:
        return replace(surface, points=move(surface.points))

    head = person.head
    attached = list(map(moved, head.attached))
    head = replace(head, skin=moved(head.skin), attached=attached, landmarks=move(head.landmarks))
    return replace(person, head=head, worn=tuple(map(moved, person.worn)))


def close_cropped(rng: Generator, person: Person) -> Person:
    """Return the person with short, warm hair, a high collar, and nothing worn on the head.

    From behind, such a head is much like a face over a mask.
    """
    skin = person.head.skin
    scalp = ramp(-np.asarray(skin.face), 10) * ramp(60 - skin.points[..., 1], 60)
    warmth = person.head.neck_heat - rng.uniform(5, 55) * ramp(rng.uniform(-20, 40) - skin.points[..., 1], 50)
    person = _with_skin_heat(person, skin.heat + rng.uniform(0.4, 0.9) * scalp * (warmth - skin.heat))
    neck, *clothed = person.body
    lift = nodes(0, rng.uniform(5, 60), 0)
    body = [neck, *(replace(part, points=part.points - lift) for part in clothed)]
    return replace(person, head=replace(person.head, attached=person.head.attached[:2]), body=body, worn=())


def as_outlined_from(person: Person, view: Field) -> Person:
    """Return the person with the face's edge moved to where a labeller would draw it from this `view`.

    People who outline a face reach the ear in a profile, but from the front leave out the receding jaw.
    `view` is the direction of the camera, as the head has it: (0, 0, 1) for a face that looks at the camera.
    """
    head, facing = person.head, float(view[2])
    points = head.skin.points
    x, y = coordinates(np.asarray(head.skin.places))
    setback = np.interp(facing, [0.6, 0.9], [0, 1]) * np.interp(y[:, :1], [0, 40], [4, 11])
    reach = np.interp(facing, [0.35, 0.75], [7, 0])
    face = np.where(head.edge <= head.skin.face, head.edge + reach, head.skin.face)
    face = np.minimum(face, head.edge + reach - setback)
    if facing > 0.8:
        normals = np.cross(np.gradient(points, axis=0), np.gradient(points, axis=1))
        squareness = np.abs(normals @ view) / (np.linalg.norm(normals, axis=-1) + 1e-6)
        least = np.interp(facing, [0.8, 0.95], [0, 1]) * np.interp(y[:, :1], [15, 70], [0, 0.34])
        is_jaw = (y > 15) & ((np.abs(x) > 36) | (y > 96))
        face = np.where(is_jaw, np.minimum(face, 60 * (squareness - least)), face)
    return replace(person, head=replace(head, skin=replace(head.skin, face=face)))


def _standard_canvas(person: Person) -> Canvas:
    skin = person.head.skin
    x, y = coordinates(np.asarray(skin.places))
    return Canvas(nodes(x, y, skin.points[..., 2]), STANDARD_FEATURES)


def _with_skin_heat(person: Person, heat: Field) -> Person:
    return replace(person, head=replace(person.head, skin=replace(person.head.skin, heat=heat)))


def _small_features(rng: Generator, person: Person) -> Field:
    """Return heat to add to the skin, for details that only a sharp camera shows, such as folds and teeth."""
    canvas, gape = _standard_canvas(person), person.head.features.gape
    spot, side, y = canvas.spot, canvas.side, canvas.y
    fold = side - rng.uniform(17, 23) - rng.uniform(0.2, 0.5) * (y - 38)  # from the nose to beside the mouth
    heat = rng.uniform(-4, 14) * np.exp(-np.minimum((fold / 3) ** 2, 30)) * spot(25, 56, 40, 22)
    heat += rng.uniform(0, 18) * spot(31, -6, 13, 2, 4)  # the crease of the eyelid
    heat += rng.uniform(-14, 6) * spot(33, 13, 14, 5, -3)  # the bag under the eye
    heat += rng.uniform(-4, 16) * spot(0, rng.uniform(85, 92), 18, 3, 3)  # the groove above the chin
    if gape:
        heat -= rng.uniform(0, 70) * spot(0, 69 - rng.uniform(0.2, 0.7) * gape, 15, 3)  # teeth
    if rng.random() < 0.12:  # a drooping moustache, and often a goatee, round lips that stay warm
        moustache = spot(0, 57, rng.uniform(22, 32), rng.uniform(4, 7), rng.uniform(8, 24))
        goatee = rng.choice([0, 1, 1]) * spot(0, rng.uniform(96, 108), rng.uniform(16, 30), 14, -8)
        whiskers = np.minimum(1.4 * np.maximum(moustache, goatee), 1)
        heat -= rng.uniform(15, 85) * whiskers * (1 + 0.2 * mottle(rng, canvas.shape, (40, 70)))
    if rng.random() < 0.2:  # a cool tip to a warm nose
        heat -= rng.uniform(10, 55) * spot(0, rng.uniform(33, 39), *rng.uniform((7, 6), (14, 12)))
    if rng.random() < 0.15:
        strands = slanted(rng, mottle(rng, canvas.shape, (3, 70)), 0.05)
        heat -= rng.uniform(15, 60) * ramp(strands - 1.2, 0.6) * ramp(rng.uniform(-55, -5) - y, 25)
    if rng.random() < 0.15:  # stubble or sweat
        speckles = ramp(mottle(rng, canvas.shape, (50, 70)) - 0.8, 1)
        heat -= rng.uniform(5, 30) * speckles * ramp(rng.choice([-1, 1]) * (y - 45), 30)
    return np.asarray(heat * ramp(np.asarray(person.head.skin.face) + 10, 10), np.float32)


def _with_a_yielding_neck(person: Person) -> Person:
    """Return the person with a neck that is drawn behind the cheek where a turned head would cut into it."""
    neck, *rest = person.body
    return replace(person, body=[replace(neck, recess=35 * ramp(135 - neck.points[..., 1], 30)), *rest])


def _with_a_longer_nose(rng: Generator, person: Person) -> Person:
    head, canvas = person.head, _standard_canvas(person)
    growth = rng.uniform(-1, 6)
    points, landmarks = head.skin.points.copy(), head.landmarks.copy()
    points[..., 2] += growth * canvas.spot(0, 38, 13, 1e3) * canvas.along([-5, 36, 41, 50], [0, 1, 1, 0])
    landmarks[0, 2] += growth
    return replace(person, head=replace(head, skin=replace(head.skin, points=points), landmarks=landmarks))


def _with_a_bushy_beard(rng: Generator, person: Person) -> Person:
    """Return the person with a long beard that is nearly as cold as the room, and hides the neck."""
    canvas, level = _standard_canvas(person), rng.uniform(25, 85)
    moustache = 1.5 * canvas.spot(0, 57, 34, rng.uniform(5, 9), rng.uniform(6, 16))
    cover = np.max([beard(rng, canvas), beard(rng, canvas), moustache], axis=0)
    cover = np.minimum(rng.uniform(1, 1.5) * cover, 1) * (1 - rng.random() * canvas.spot(0, 76, 18, 8))
    heat = np.asarray(person.head.skin.heat)
    person = _with_skin_heat(person, heat + cover * (level - heat))
    shape, length = (20, 41), rng.uniform(150, 270)
    points = rings([(55, 70, 60, -40), (125, 72, 82, -30), (length, rng.uniform(35, 85), 112, 20)], shape)
    streaks = mottle(rng, shape, (4, 25))
    ends = length - 12 + 10 * streaks - points[..., 1]
    hanging = Surface(points, rng.uniform(0.6, 1) * level + 5 * streaks, solid=ends, recess=30)
    return replace(person, head=replace(person.head, attached=[*person.head.attached, hanging]))


def _with_a_seamless_jaw(rng: Generator, person: Person) -> Person:
    """Return the person with a chin as warm as the neck, so that no edge shows where the face ends."""
    skin = person.head.skin
    heat, down = np.asarray(skin.heat), np.asarray(skin.places)[..., 1]
    is_skin = ramp(heat - person.head.neck_heat + 55, 20)  # and no beard
    blend = is_skin * ramp(down - rng.uniform(55, 85) - 0.25 * skin.points[..., 2], 35)
    return _with_skin_heat(person, heat + blend * (person.head.neck_heat - rng.uniform(0, 6) - heat))


def _with_a_double_chin(rng: Generator, person: Person) -> Person:
    """Return the person with flesh below the jaw, which is as warm as a face but does not count as face."""
    skin, shape = person.head.skin, (16, 31)
    chin = float(skin.points[-1, 0, 1])
    width, front, sag = rng.uniform((44, 62, 8), (58, 80, 32))
    sections = [
        (70, width, front - 5, -40),
        (chin - 8, width, front, -35),
        (chin + 0.6 * sag, 0.8 * width, front - 8, -25),
        (chin + sag, 0.3 * width, front - 30, -10),
    ]
    own_heat = float(np.mean(np.asarray(skin.heat)[-18:-4, 50:90]))
    heat = own_heat + rng.random() * (person.head.neck_heat - own_heat) + 4 * mottle(rng, shape, (4, 7))
    attached = [*person.head.attached, Surface(rings(sections, shape), heat, recess=20)]
    return replace(person, head=replace(person.head, attached=attached))
