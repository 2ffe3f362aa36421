# The kitchen graph: every action of Breakfast and 50Salads. Model-labelled.
#
# The search goes object -> affordance -> tool -> action:
#     tomato -> cuttable -> knife -> cut_tomato
#
# `aliases` are everyday names, and the class names of COCO, ImageNet and Kinetics.
# `prompt` is what the detector is asked for, where the bare name would be ambiguous.
# Copy this file, edit it, run `kgaa graph check FILE`, and pass it with --graph.

version: 1

objects:
  # Fruit and vegetables
  apple:
    affordances: [cuttable, peelable, washable, servable]
    aliases: [Granny Smith]
  banana:
    affordances: [cuttable, peelable, servable]
  orange:
    affordances: [cuttable, peelable, squeezable]
    aliases: [tangerine, clementine, mandarin, grapefruit, lemon, citrus]
  fruit:
    affordances: [cuttable, peelable, washable, stirrable, servable]
    aliases: [kiwi, pear, peach, pineapple, strawberry, strawberries, grape, melon, mango, fruit salad]
  tomato:
    affordances: [cuttable, washable, servable, stackable]
  cucumber:
    affordances: [cuttable, peelable, washable, servable, stackable]
    aliases: [gherkin]
  lettuce:
    affordances: [cuttable, washable, servable, stackable]
    aliases: [salad leaves, greens, head cabbage]
  vegetable:
    affordances: [cuttable, peelable, washable]
    aliases: [carrot, potato, broccoli, onion, garlic, bell pepper, zucchini, courgette]
  salad:
    affordances: [stirrable, servable]

  # Other food
  egg:
    affordances: [crackable, stirrable, fryable, pourable, servable, chillable]
    aliases: [egg carton, egg box, fried egg, scrambled egg, omelette]
  bun:
    affordances: [cuttable, toastable, stackable]
    aliases: [bread, loaf, roll, toast, baguette, bagel, sandwich, French loaf]
    prompt: bread roll
  butter:
    affordances: [spreadable, meltable, chillable]
    aliases: [margarine]
  cheese:
    affordances: [cuttable, servable, stackable, chillable]
    aliases: [feta]
  topping:
    affordances: [stackable, chillable]
    aliases: [ham, salami, sausage, jam]
    prompt: sliced ham
  cereal:
    affordances: [pourable, stirrable]
    aliases: [cornflakes, muesli, granola, oats]
    prompt: cereal box
  flour:
    affordances: [scoopable, pourable]
  dough:
    affordances: [stirrable, pourable, fryable]
    aliases: [batter]
  pancake:
    affordances: [fryable, servable]
    aliases: [crepe]
  sugar:
    affordances: [scoopable, pourable]
    aliases: [sweetener]
  salt:
    affordances: [sprinklable]
    prompt: salt shaker
  pepper:
    affordances: [sprinklable]
    aliases: [black pepper, pepper grinder, pepper shaker]
    prompt: pepper mill
  oil:
    affordances: [pourable]
    aliases: [olive oil, cooking oil, vegetable oil, sunflower oil, oil bottle]
  vinegar:
    affordances: [pourable]
    aliases: [balsamic]
  dressing:
    affordances: [stirrable, pourable]
    aliases: [vinaigrette]
    prompt: salad dressing

  # Drinks
  milk:
    affordances: [pourable, stirrable, heatable, chillable]
    aliases: [milk carton, milk bottle, milk jug, cream]
  water:
    affordances: [pourable, boilable]
    aliases: [hot water]
  juice:
    affordances: [pourable, chillable]
    aliases: [orange juice]
  coffee:
    affordances: [pourable, stirrable, brewable]
    aliases: [espresso, instant coffee, ground coffee]
  teabag:
    affordances: [steepable, stirrable]
    aliases: [tea, tea box]
    prompt: tea bag
  cocoa:
    affordances: [scoopable, stirrable]
    aliases: [powder, chocolate powder, drinking chocolate, hot chocolate, chocolate]
    prompt: cocoa powder

  # Vessels
  bowl:
    aliases: [mixing bowl, soup bowl, salad bowl, cereal bowl]
  cup:
    aliases: [mug, coffee mug, coffee cup, teacup, measuring cup]
  glass:
    aliases: [water glass, juice glass, wine glass, tumbler, beer glass, goblet]
    prompt: drinking glass
  plate:
    aliases: [dish, saucer]
    prompt: dinner plate
  bottle:
    affordances: [pourable]
    aliases: [water bottle, wine bottle, pop bottle]
  pan:
    affordances: [heatable]
    aliases: [fry pan, skillet, wok, saucepan, pot]
    prompt: frying pan
  kettle:
    affordances: [pourable]
    aliases: [teapot, tea kettle, electric kettle, water boiler]
  coffee_pot:
    affordances: [pourable]
    aliases: [coffee maker, coffee machine, espresso maker, carafe]

  # Tools
  knife:
    aliases: [knives, kitchen knife, paring knife, butter knife, bread knife, cleaver]
  cutting_board:
    aliases: [chopping board, board]
  peeler:
    aliases: [vegetable peeler, potato peeler]
  spoon:
    aliases: [teaspoon, tablespoon, wooden spoon, ladle]
  fork:
  whisk:
    aliases: [beater, egg beater, mixer]
  spatula:
    aliases: [turner, fish slice, flipper]
  squeezer:
    aliases: [juicer, reamer, juice press, citrus press, orange squeezer, lemon squeezer]
    prompt: citrus juicer

  # Fittings
  stove:
    aliases: [hob, cooker, cooktop, stovetop, hot plate, oven]
  microwave:
    aliases: [microwave oven]
  toaster:
  fridge:
    aliases: [refrigerator]
  sink:
    aliases: [tap, faucet]
    prompt: kitchen sink

affordances:
  cuttable:    {tools: [knife, cutting_board]}
  peelable:    {tools: [peeler, knife]}
  squeezable:  {tools: [squeezer]}
  crackable:   {tools: [pan, bowl]}
  spreadable:  {tools: [knife]}
  stackable:   {tools: [bun]}
  pourable:    {tools: [cup, glass, bowl, pan]}
  scoopable:   {tools: [spoon]}
  sprinklable: {tools: [pan, bowl, glass]}
  stirrable:   {tools: [spoon, fork, whisk]}
  fryable:     {tools: [pan, spatula]}
  meltable:    {tools: [pan]}
  servable:    {tools: [plate, bowl]}
  steepable:   {tools: [cup, kettle]}
  boilable:    {tools: [kettle]}
  brewable:    {tools: [coffee_pot]}
  heatable:    {tools: [stove, microwave]}
  toastable:   {tools: [toaster]}
  chillable:   {tools: [fridge]}
  washable:    {tools: [sink]}

actions:
  # Time in which no action happens
  SIL:          {aliases: [background, idle, nothing]}
  action_start:
  action_end:

  # Fetching
  take_bowl:     {objects: [bowl]}
  take_butter:   {objects: [butter]}
  take_cup:      {objects: [cup]}
  take_eggs:     {objects: [egg], aliases: [take egg]}
  take_glass:    {objects: [glass]}
  take_knife:    {objects: [knife]}
  take_plate:    {objects: [plate]}
  take_squeezer: {objects: [squeezer]}
  take_topping:  {objects: [topping, cheese]}

  # Cereals
  pour_cereals: {tools: [bowl], objects: [cereal], aliases: [pour cereal]}
  pour_milk:    {tools: [cup, bowl], objects: [milk, bottle], aliases: [add milk]}
  stir_cereals: {tools: [spoon], objects: [cereal, milk, bowl], aliases: [stir cereal]}

  # Coffee, tea and chocolate milk
  pour_coffee:  {tools: [cup], objects: [coffee, coffee_pot]}
  stir_coffee:  {tools: [spoon], objects: [coffee, cup]}
  spoon_sugar:  {tools: [spoon], objects: [sugar]}
  pour_sugar:   {tools: [cup], objects: [sugar]}
  add_teabag:   {tools: [cup], objects: [teabag], aliases: [making tea]}
  pour_water:   {tools: [kettle, cup], objects: [water, kettle]}
  stir_tea:     {tools: [spoon], objects: [teabag, cup]}
  spoon_powder: {tools: [spoon], objects: [cocoa, cup, glass], aliases: [spoon cocoa]}
  stir_milk:    {tools: [spoon], objects: [milk, cup]}

  # Orange juice
  cut_orange:     {tools: [knife, cutting_board], objects: [orange]}
  squeeze_orange: {tools: [squeezer], objects: [orange]}
  pour_juice:     {tools: [glass], objects: [juice, squeezer]}

  # Sandwich
  cut_bun:          {tools: [knife, cutting_board], objects: [bun], aliases: [cut bread]}
  smear_butter:     {tools: [knife], objects: [butter, bun], aliases: [spread butter]}
  put_toppingOnTop:
    tools: [bun]
    objects: [topping, cheese, tomato, cucumber, lettuce]
    aliases: [add topping, making a sandwich]
  put_bunTogether:  {objects: [bun], aliases: [close sandwich]}

  # Fruit salad
  peel_fruit: {tools: [knife, peeler], objects: [fruit, apple, banana, orange], aliases: [peeling apples]}
  cut_fruit:
    tools: [knife, cutting_board]
    objects: [fruit, apple, banana, orange]
    aliases: [cutting pineapple, cutting watermelon]
  put_fruit2bowl: {tools: [bowl], objects: [fruit, apple, banana], aliases: [put fruit in bowl]}
  stir_fruit:     {tools: [spoon], objects: [fruit, bowl]}

  # Eggs
  pour_oil:        {tools: [pan], objects: [oil, bottle]}
  butter_pan:      {tools: [pan, knife], objects: [butter]}
  crack_egg:       {tools: [pan, bowl], objects: [egg]}
  add_saltnpepper: {tools: [pan], objects: [salt, pepper], aliases: [add salt and pepper]}
  fry_egg:         {tools: [pan, spatula, stove], objects: [egg], aliases: [cooking egg]}
  stir_egg:        {tools: [fork, whisk], objects: [egg, bowl], aliases: [whisk egg, beat egg]}
  pour_egg2pan:    {tools: [pan], objects: [egg, bowl], aliases: [pour egg into pan]}
  stirfry_egg:     {tools: [pan, spatula, stove], objects: [egg], aliases: [scramble egg, scrambling eggs]}
  put_egg2plate:   {tools: [plate, spatula], objects: [egg], aliases: [put egg on plate]}

  # Pancake
  spoon_flour:       {tools: [spoon], objects: [flour, bowl]}
  pour_flour:        {tools: [bowl], objects: [flour]}
  stir_dough:        {tools: [whisk, spoon], objects: [dough, bowl], aliases: [whisk batter, stir batter]}
  pour_dough2pan:    {tools: [pan], objects: [dough, bowl], aliases: [pour batter into pan]}
  fry_pancake:       {tools: [pan, spatula, stove], objects: [pancake], aliases: [flipping pancake]}
  put_pancake2plate: {tools: [plate, spatula], objects: [pancake], aliases: [put pancake on plate]}

  # Salad
  peel_cucumber:            {tools: [peeler], objects: [cucumber]}
  cut_cucumber:             {tools: [knife, cutting_board], objects: [cucumber], aliases: [chop cucumber]}
  cut_tomato:               {tools: [knife, cutting_board], objects: [tomato], aliases: [chop tomato]}
  cut_cheese:               {tools: [knife, cutting_board], objects: [cheese]}
  cut_lettuce:              {tools: [knife, cutting_board], objects: [lettuce], aliases: [chop lettuce]}
  place_cucumber_into_bowl: {tools: [bowl], objects: [cucumber]}
  place_tomato_into_bowl:   {tools: [bowl], objects: [tomato]}
  place_cheese_into_bowl:   {tools: [bowl], objects: [cheese]}
  place_lettuce_into_bowl:  {tools: [bowl], objects: [lettuce]}
  add_oil:                  {tools: [glass], objects: [oil, bottle]}
  add_vinegar:              {tools: [glass], objects: [vinegar, bottle]}
  add_salt:                 {tools: [glass], objects: [salt]}
  add_pepper:               {tools: [glass], objects: [pepper]}
  mix_dressing:             {tools: [spoon], objects: [dressing, glass]}
  add_dressing:             {tools: [bowl], objects: [dressing, salad]}
  mix_ingredients:          {tools: [spoon], objects: [salad, bowl], aliases: [tossing salad, mix salad]}
  serve_salad_onto_plate:   {tools: [plate, spoon], objects: [salad], aliases: [serve salad]}
